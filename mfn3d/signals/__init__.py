"""Images and videos, represented by a network from pixel position to color."""
