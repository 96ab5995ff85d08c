"""Pictures for slides: PNG, SVG and GIF."""
