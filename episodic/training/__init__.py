"""The episode loop, and the trainers that an episode can use."""
