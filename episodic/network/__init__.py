"""The frozen network and its forward pass, in NumPy alone."""
