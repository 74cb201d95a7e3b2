"""One workload's measurements, and their row in the table."""

import dataclasses


@dataclasses.dataclass
class Result:
    """Times are in seconds."""

    name: str
    sizes: str
    ours: float
    our_xla: float | None
    plain_jax: dict[str, float]
    peers: dict[str, float]
    lower_levels: dict[str, float]
    temporary_share: float
    # The kernels' strategies, or "plain JAX".
    ran: list[str]

    def speed_up(self, rivals: dict[str, float]) -> float:
        return min(rivals.values()) / self.ours

    def fastest_peer(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    def cells(self) -> dict[str, str]:
        plain = min(self.plain_jax.values())
        peer = self.fastest_peer()
        namesake = next((t for name, t in self.plain_jax.items() if name.startswith("jnp.")), None)
        return {
            "Workload": self.name,
            "Size": self.sizes,
            "ms": f"{self.ours * 1e3:.3g}",
            "Over plain JAX": f"{self.speed_up(self.plain_jax):.1f}",
            **{level: f"{plain / time:.1f}" for level, time in self.lower_levels.items()},
            '"xla"': f"{plain / self.our_xla:.1f}" if self.our_xla else "",
            "Over jax.numpy": f"{namesake / self.ours:.0f}" if namesake else "",
            "Over fastest peer": f"{self.speed_up(self.peers):.1f} {peer}" if peer else "",
            "Temporary": f"{self.temporary_share:.2f}",
            "Ran": "; ".join(self.ran),
        }
