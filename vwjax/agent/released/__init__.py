"""The tools, observations and result folders of the released VibeWorlding system."""
