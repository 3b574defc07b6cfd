"""What ophost.jax is made of."""
