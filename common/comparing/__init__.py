"""Running one problem on every backend and judging whether they agree."""
