"""Runs inside vLLM's workers, in their environment, so it imports nothing of vwjax."""

from typing import Any


class Extension:
    model_runner: Any

    def repack_experts(self) -> None:
        """The CPU build keeps experts in a packed layout, and a reload does not pack them."""
        for module in self.model_runner.get_model().modules():
            if hasattr(module, "w13_weight") and module.w13_weight.device.type == "cpu":
                module.quant_method.moe_kernel.fused_experts.process_weights_after_loading(module)
