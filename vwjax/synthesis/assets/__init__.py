"""Makes new assets as the paper does: a name, a picture, a mesh, a filter, a size and a card."""
