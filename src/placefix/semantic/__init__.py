"""What Python itself says about a program: names, scopes, imports and calls. No PyTorch."""
