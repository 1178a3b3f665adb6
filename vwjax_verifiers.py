"""The plug-in `vwjax-verifiers`. verifiers imports a plug-in only by a name that has no dots."""

from vwjax.integrations.verifiers import WorldEnv, WorldHarness, WorldTaskset

__all__ = ["WorldEnv", "WorldHarness", "WorldTaskset"]
