"""What ophost.torch is made of."""
