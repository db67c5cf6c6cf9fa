"""Loading files into one coordinate system, and converting them to the layers that the window draws."""
