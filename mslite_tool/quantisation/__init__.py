"""What a quantised model's file holds: its ranges and weights, and the same model with real activations."""
