"""Long runs against failing servers, interrupted and killed at random."""
