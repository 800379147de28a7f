"""The flags of `import` that give a figure by hand."""

FIGURE_FLAGS: tuple[tuple[str, str, str], ...] = ()
