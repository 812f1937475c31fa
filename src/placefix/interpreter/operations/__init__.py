"""What operations do to abstract values, whatever syntax or library call asks for them."""
