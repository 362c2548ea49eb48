"""Export to ONNX. Importing this module registers the estimators with skl2onnx."""

from adacost._saving.records import publish
from adacost._utils.validation import import_extra

for _module in ("onnx", "onnxruntime", "skl2onnx"):
    import_extra(_module, "adacost.export", "onnx")

from adacost.export._converters import register_converters  # noqa: E402
from adacost.export._inputs import onnx_inputs  # noqa: E402
from adacost.export._to_onnx import to_onnx  # noqa: E402

register_converters()

__all__ = ["onnx_inputs", "to_onnx"]
publish(globals())
