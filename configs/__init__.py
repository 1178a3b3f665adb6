"""Training presets, installed as `vwjax.configs`."""
