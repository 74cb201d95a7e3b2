"""What is measured: typical jobs, and a sweep of shapes that looks for sudden slowdowns."""

import dataclasses
from typing import Any

from benchmarks import models, recipes
from benchmarks.attention import Attention
from benchmarks.contest import Job
from benchmarks.graphs import Graph
from benchmarks.messages import Message
from benchmarks.nonzeros import Compress, Nonzeros
from benchmarks.orders import DenseTopK, Order
from benchmarks.point_clouds import CellList, Neighbours, Pillars
from benchmarks.searches import QdaxSteps
from benchmarks.segments import Segments
from benchmarks.sorts import Sorting

Workload = (
    Segments
    | Graph
    | Message
    | Order
    | Nonzeros
    | Compress
    | QdaxSteps
    | Neighbours
    | Pillars
    | Attention
    | DenseTopK
    | CellList
    | Job
    | Sorting
)
K, M = 1000, 1_000_000

TYPICAL: dict[str, Workload] = {
    "attention training step": Attention(200 * K, 20 * K),
    "attention training step, small graphs": Attention(6500, 3250),
    "GraphSAGE training step": Graph(200 * K, 20 * K, job="training step"),
    "MAP-Elites steps": QdaxSteps(10 * K, 256),
    "CMA-ME steps": QdaxSteps(10 * K, 256, "CMA-ME"),
    "OMG-MEGA steps": QdaxSteps(10 * K, 256, "OMG-MEGA"),
    "neighbour list": Neighbours(2 * K, 30),
    "nearest 16 within a radius": Neighbours(2 * K, 30, k=16),
    "cell list, 30,000 points": CellList(30 * K),
    "cell list, 300,000 points": CellList(300 * K),
    "pillars": Pillars(200 * K, 80),
    "compress": Compress(M, 6, 0.5),
    "NDCG": Job(models.ndcg, 250 * K, K, tolerance=1e-5),
    "top-k sampler": Job(models.sampler, 64 * 50 * K, 64),
    "embedding bags": Job(models.embedding_bags, 80 * K, 4 * K, tolerance=1e-5),
    "boosted tree": Job(models.boosted_tree, 100 * K, 256),
    "k-means step": Job(models.k_means, 100 * K, 256, tolerance=1e-4),
    "expert layer": Job(models.expert_layer, 16 * K, 64, tolerance=1e-5),
    "niches": Segments(M, 10 * K),
    "niches, rising values": Segments(M, 10 * K, rising=True),
    "niches, float64": Segments(M, 10 * K, dtype="float64"),
    "niches, vmap": Segments(4 * K, K, batch=250),
    "niches, small steps in scan": Segments(K, 10 * K, batch=500, scan=True),
    "few segments": Segments(4 * M, 16),
    "many segments": Segments(4 * M, M),
    "sorted ids": Segments(4 * M, 40 * K, ids="sorted"),
    "graph messages": Segments(250 * K, 20 * K, 64),
    "graph messages, bfloat16": Segments(250 * K, 20 * K, 64, "bfloat16"),
    "small graphs": Segments(8 * K, 4 * K, 64),
    "graph readout": Segments(100 * K, 4 * K, 128, ids="sorted"),
    "pooling gradient": Segments(100 * K, 8 * K, 64, job="gradient"),
    "max without indices": Segments(500 * K, 50 * K, 4, job="max"),
    "graph layer": Graph(500 * K, 50 * K),
    "graph layer, offsets": Graph(80 * K, 4 * K, offsets=True),
    "graph layer and gradient": Graph(500 * K, 50 * K, job="gradient"),
    "weighted sum": Graph(500 * K, 50 * K, reduction="sum", weighted=True),
    "weighted sum, offsets": Graph(500 * K, 50 * K, offsets=True, reduction="sum", weighted=True),
    "weighted sum and gradients": Graph(
        500 * K, 50 * K, job="gradient", reduction="sum", weighted=True
    ),
    "weighted max": Graph(500 * K, 50 * K, weighted=True),
    "weighted max and gradients": Graph(500 * K, 50 * K, job="gradient", weighted=True),
    "matrix times vector": Graph(M, 100 * K, 1, offsets=True, reduction="sum", weighted=True),
    "sum and gradient": Message("sum", 250 * K, 20 * K),
    "sum of points and gradient": Message("sum", 2 * M, 100 * K, 3),
    "sum of few rows and gradient": Message("sum", 250 * K, 80 * K),
    "softmax and gradient": Message("softmax", 200 * K, 20 * K, 4),
    "dot product and gradients": Message("dot", 500 * K, 50 * K),
    "transformer layer and gradients": Message("transformer", 200 * K, 20 * K),
    "vector message and gradients": Message("vectors", 200 * K, 10 * K, 32),
    "variance and gradient": Message("variance", 200 * K, 20 * K),
    "top_k of distances": DenseTopK(8192, 1024, 20),
    "top_k of a router": DenseTopK(32768, 64, 2),
    "top_k of one list": DenseTopK(1, 2 * M, 100),
    "top 4 per niche": Order(M, 10 * K, 4),
    "top 32 per niche": Order(M, K, 32),
    "top 30 per graph": Order(250 * K, K, 30, ids="sorted"),
    "rank by value": Order(250 * K, K),
    "rank by position": Order(M, 4 * K, values="none"),
    "argsort": Sorting("argsort", (M,)),
    "argsort, crowded": Sorting("argsort", (M,), crowded=True),
    "argsort, cell numbers": Sorting("argsort", (M,), 50 * K),
    "argsort, rows": Sorting("argsort", (2 * K, 500)),
    "sort": Sorting("sort", (M,)),
    "sort, integers": Sorting("sort", (M,), 2**31 - 1),
    "sort, rows": Sorting("sort", (2 * K, 500)),
    "unique": Sorting("unique", (M,), 100 * K),
    "unique, voxels": Sorting("unique", (300 * K, 3), 30 * K),
    "nonzero, 1%": Nonzeros((8 * M,), 0.01),
    "nonzero, 50%": Nonzeros((8 * M,), 0.5),
    "nonzero, float32": Nonzeros((4 * M,), 0.1, "float32"),
    "nonzero, 2-D": Nonzeros((2 * K, 2 * K), 0.05),
    "nonzero, vmap": Nonzeros((16 * K,), 0.1, batch=250),
    "recipe: winners' payload": Job(recipes.payload, M, 10 * K),
    "recipe: top-k pooling": Job(recipes.top_k_pooling, 250 * K, K),
    "recipe: ratio pooling": Job(recipes.ratio_pooling, 250 * K, K),
    "recipe: medians": Job(recipes.medians, 250 * K, K),
    "recipe: lexsort": Job(recipes.lexsort, M, K),
    "recipe: positions": Job(recipes.positions, M, 4 * K),
    "recipe: histograms": Job(recipes.histograms, 250 * K, 256, tolerance=1e-4),
    "recipe: several elites": Job(recipes.elites, K, 10 * K),
    "recipe: expert capacity": Job(recipes.experts, 16 * K, 64),
    "recipe: compaction": Job(recipes.compaction, M),
}


def _sweep() -> list[Workload]:
    skews: tuple[Any, ...] = ("sorted", "equal", "power law", "half padding")
    orders: tuple[Any, ...] = ("rising", "equal")
    jobs: tuple[Any, ...] = ("layer", "gradient")
    options: tuple[Any, ...] = ("where", "skip_nan")
    sorts: tuple[Any, ...] = ("argsort", "sort")
    dtypes = ("bool", "int8", "int32", "int64", "float16", "float64")
    return [
        *(Segments(10**n, max(10**n // 100, 3)) for n in range(1, 9)),
        *(Segments(M, 10**n) for n in (0, 1, 2, 3, 5, 6, 7)),
        *(Segments(36, 250 * K, width) for width in (1, 3, 64)),
        *(Segments(4 * M // w, 400 * K // w, w) for w in (2, 3, 5, 7, 8, 16, 24, 64, 100, 1024)),
        *(Segments(M // w, 3 * M // w, w) for w in (3, 7)),
        *(Segments(M // w, 10 * K // w, w, dtype) for dtype in dtypes for w in (1, 64)),
        *(Segments(M // w, 10 * K // w, w, ids=ids) for ids in skews for w in (1, 3, 64)),
        *(Segments(M, M // run, ids="sorted") for run in (2, 10, 30)),
        *(Segments(M // w, 10 * K // w, w, option=o) for o in options for w in (1, 64)),
        *(Segments(M // w, 10 * K // w, w, ids="per element") for w in (3, 64)),
        *(Segments(M // w, max(10 * K // w, 3), w, option="axis") for w in (64, 50 * K)),
        *(Segments(n, max(n // 4, 2), batch=M // n) for n in (4, 16, 64, 256)),
        *(Segments(n, n // 4, batch=M // n, job="max") for n in (8, 32, 128)),
        *(Segments(n, max(n // 8, 2), batch=M // n, shared_ids=True) for n in (8, 100, 10 * K)),
        *(Segments(n, max(n // 4, 2), 8, batch=M // 8 // n) for n in (4, 16)),
        *(Segments(n, k, batch=500, scan=True) for n, k in ((10, 3), (100, 10), (K, 100))),
        *(
            Segments(M // w, M // w // n, w, job="max")
            for w in (1, 3, 16, 64, 300)
            for n in (2, 20)
        ),
        *(Segments(M // w, 100 * K // w, w, job="gradient") for w in (1, 3, 16)),
        *(
            Segments(n, k, w, dtype, job="max")
            for dtype in (*dtypes, "uint8", "int16", "uint32", "bfloat16", "float32")
            for n, k, w in (
                (M, 10 * K, 1),
                (100 * K, M, 1),
                (250 * K, 25 * K, 4),
                (50 * K, 5 * K, 64),
            )
        ),
        *(Segments(M // w, 10 * K // w, w, ids=ids, job="max") for ids in skews for w in (1, 4)),
        *(Segments(M // w, 100 * K // w, w, option="nan", job="max") for w in (1, 4, 16)),
        *(
            Segments(n, k, w, dtype, batch=500, job="max", scan=True)
            for dtype in ("float32", "float64", "int32")
            for n, k, w in ((24, 8, 1), (24, 100, 1), (2 * K, 300, 1), (300, 30, 4))
        ),
        *(
            Segments(20 * K, 2 * K, w, dtype, batch=30, job="max", scan=True)
            for dtype in ("bfloat16", "float32")
            for w in (1, 3)
        ),
        *(Graph(M // 4, M // 40, w, job) for w in (1, 4, 16) for job in jobs),
        *(Graph(M // 4, M // 40, w, "gradient", offsets=True) for w in (1, 64)),
        *(Graph(n, n // 10, job="gradient", hub=True) for n in (50 * K, 500 * K)),
        *(
            Graph(M // 4, M // 40, w, job, reduction="sum", weighted=True)
            for w in (1, 4, 16, 100)
            for job in jobs
        ),
        *(Graph(100 * K, 10 * K, w, "gradient", weighted=True, split=20) for w in (1, 4, 16, 64)),
        *(Message("sum", n, n // 10, w) for n in (K, 5 * K) for w in (1, 4, 64)),
        *(Graph(n, n // 10, w, reduction="sum") for n in (K, 5 * K) for w in (1, 4, 64)),
        *(DenseTopK(M // n, n, k) for n, k in ((4, 1), (8, 2), (16, 16), (256, 8), (5 * K, 50))),
        *(Order(M // 4, n, k) for n in (1, 300, 25 * K, M // 4) for k in (1, 3, 16, None)),
        *(Order(M // 4, n, k) for n, k in ((1, K), (1, M // 2), (300, 200), (300, K))),
        *(Order(M // 4, 300, k, values=v) for v in orders for k in (16, 100, None)),
        *(Order(M // 4, 300, k, ids="sorted") for k in (16, None)),
        *(Order(M // 4, 300, k, dtype="float64") for k in (16, None)),
        *(Order(M // 64, 300, k, 16) for k in (4, None)),
        *(Order(n, k) for n in (K, M // 4) for k in (10 * M, 2**31 - 1)),
        Order(K, 10 * K),
        *(Order(M // 4, n, values="none") for n in (1, M // 4, 2**31 - 1)),
        *(
            Sorting(function, shape, distinct)
            for function in sorts
            for shape in ((30,), (4 * K,), (100 * K, 3), (20 * K, 12))
            for distinct in (0, K)
        ),
        Sorting("unique", (2 * K, 30), 200),
        *(Neighbours(n, 30, k) for n in (4 * K, 8 * K) for k in (None, 16)),
        *(Nonzeros((10**n,), 0.1) for n in range(1, 8)),
        *(Nonzeros((M,), density) for density in (0, 0.001, 0.03, 0.25, 0.9, 1)),
        *(Nonzeros((10 * M,), 0.1, size=size) for size in (1, K)),
        Nonzeros((K,), 0.1, size=M),
        *(Nonzeros((M,), 0.1, dtype) for dtype in ("float16", "int64", "complex64")),
        *(Nonzeros(shape, 0.1) for shape in ((M // 3, 3), (100, 100, 100))),
        *(Nonzeros((n,), 0.3, batch=M // n) for n in (2, 8, 100)),
    ]


def describe(workload: Workload) -> str:
    """The fields that differ from their defaults."""
    values = ((field, getattr(workload, field.name)) for field in dataclasses.fields(workload))
    return " ".join(f"{field.name}={value}" for field, value in values if value != field.default)


SWEEP = {describe(workload): workload for workload in _sweep()}
