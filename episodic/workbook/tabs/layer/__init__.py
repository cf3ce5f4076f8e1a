"""The layer tabs: parameters, forward pass and overview."""
