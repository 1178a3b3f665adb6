"""An extension of vLLM's workers. It runs in vLLM's environment, so it imports nothing of vwjax."""

from typing import Any


class Extension:
    model_runner: Any

    def repack_experts(self) -> None:
        """Packs the experts' weights after a reload. The CPU build keeps them in a packed layout,
        and does not do this itself."""
        for module in self.model_runner.get_model().modules():
            if hasattr(module, "w13_weight") and module.w13_weight.device.type == "cpu":
                module.quant_method.moe_kernel.fused_experts.process_weights_after_loading(module)
