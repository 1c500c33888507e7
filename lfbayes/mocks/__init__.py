"""Sample + model + parameters → Sample."""
