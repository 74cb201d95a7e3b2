"""What the operations share. Nothing here knows any of them."""
