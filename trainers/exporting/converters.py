"""Tracing to an ONNX graph, conversion to FP16 or INT8, and the ONNX and OpenVINO writers."""

import io
import logging
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainers.exporting.ultralytics_metadata import uses_ultralytics_layout
from trainers.inference.backends import Precision, import_optional
from trainers.runs import RunMetadata
from trainers.tiling import ImageArray, to_network_input

if TYPE_CHECKING:
    import torch
    from onnx import ModelProto

type Metadata = Mapping[str, str]
type Inputs = Sequence[ImageArray]  # for INT8 calibration

OPSET, SQUARE_OPSET = 17, 19  # deformable convolution needs opset 19
INPUT_NAME = "images"
PROTOTYPE_AXES = {2: "rows", 3: "columns"}


def trace_network(network: "torch.nn.Module", run_metadata: RunMetadata, batched: bool) -> "ModelProto":
    """Return an FP32 graph without NMS or a detection limit.

    Its input size is dynamic unless `square_input`. Its batch size is dynamic if `batched`, and otherwise 1.
    """
    import_optional("onnxruntime")  # onnxslim folds constants with it
    onnx, onnxslim = import_optional("onnx"), import_optional("onnxslim")
    import torch

    from trainers.exporting.ultralytics_head import UltralyticsHead

    if uses_ultralytics_layout(run_metadata):
        network = torch.nn.Sequential(network, UltralyticsHead(run_metadata)).eval()
    input_px = run_metadata.tiling.input_px
    example = (torch.rand(1, 3, input_px, input_px, generator=torch.Generator().manual_seed(0)),)
    output_axes = _get_output_axes(run_metadata)
    io_names: dict[str, Any] = {"input_names": [INPUT_NAME], "output_names": list(output_axes)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # `export` verifies the traced graph on a different input
        if run_metadata.square_input:
            import_optional("onnxscript")
            for name in ("torch.onnx", "onnxscript"):
                logging.getLogger(name).setLevel(logging.ERROR)
            program: Any = torch.onnx.export(
                network, example, **io_names, opset_version=SQUARE_OPSET, dynamo=True, verbose=False
            )
            return _strip_stack_traces(program.model_proto)
        axes = {INPUT_NAME: {2: "height", 3: "width"}} | output_axes
        if batched:
            axes = {name: {0: "batch"} | names for name, names in axes.items()}
        buffer: Any = io.BytesIO()
        torch.onnx.export(
            network, example, buffer, **io_names, dynamic_axes=axes, opset_version=OPSET, dynamo=False
        )
    model = onnxslim.slim(onnx.load_from_string(buffer.getvalue()))
    if not batched:  # given a symbolic batch size, Ultralytics ignores `imgsz` and scales images to 640 px
        model.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 1
    return model


def _get_output_axes(metadata: RunMetadata) -> dict[str, dict[int, str]]:
    """Return the names of each output's dynamic axes, in the order of the outputs."""
    if uses_ultralytics_layout(metadata):
        axes = {"output0": {2 if metadata.needs_nms else 1: "candidate"}}
        return axes | {"output1": PROTOTYPE_AXES} if metadata.masks else axes
    # Boxes and scores, mask coefficients, and prototypes.
    return {"candidates": {1: "candidate"}, "kernels": {1: "candidate"}, "features": PROTOTYPE_AXES}


def _strip_stack_traces(model: "ModelProto") -> "ModelProto":
    """Remove the stack trace that the exporter stores on each node, since it contains local paths."""
    graph = model.graph
    for proto in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        proto.ClearField("metadata_props")
    return model


def find_decoding_nodes(model: "ModelProto") -> list[str]:
    """Name the nodes after the last learned layers. They mix pixel coordinates with scores, so stay FP32."""
    producers = {name: node for node in model.graph.node for name in node.output}
    names: dict[str, None] = {}
    pending = [model.graph.output[0].name]
    while pending:
        node = producers.get(pending.pop())
        if node is None or node.name in names:
            continue
        is_learned = node.op_type == "Conv" and len(node.input) == 3  # YOLOv8 decodes with a bias-free Conv
        if not is_learned and node.op_type != "Shape":
            names[node.name] = None
            pending.extend(node.input)
    return list(names)


def write_onnx(
    model: "ModelProto", metadata: Metadata, path: Path, precision: Precision = "fp32", inputs: Inputs = ()
) -> None:
    """Write an `.onnx` file. INT8 is calibrated on `inputs`."""
    if precision == "fp16":
        model = _convert_to_fp16(model)
    elif precision == "int8":
        model = _quantise_to_int8(model, inputs, find_decoding_nodes(model))
    model.graph.ClearField("value_info")  # up to 1 MB of symbolic shapes, which runtimes infer again
    import_optional("onnx").helper.set_model_props(model, dict(metadata))
    path.write_bytes(model.SerializeToString())


def write_openvino(
    model: "ModelProto", metadata: Metadata, path: Path, precision: Precision = "fp32", inputs: Inputs = ()
) -> None:
    """Write an `.xml` file and its `.bin` weights. INT8 is calibrated on `inputs`."""
    openvino = import_optional("openvino")
    graph = openvino.Core().read_model(model.SerializeToString())
    if precision == "int8":
        # Quantise after the conversion: a graph quantised as ONNX lost 0.4 AP in OpenVINO only.
        # Nodes keep their names, except the last, which is named after the output.
        names = {layer.get_friendly_name() for layer in graph.get_ops()}
        excluded_nodes = sorted(names & {*find_decoding_nodes(model), model.graph.output[0].name})
        graph = _quantise_to_int8(graph, inputs, excluded_nodes)
    for key, text in metadata.items():
        graph.set_rt_info(text, key)
    openvino.save_model(graph, path, compress_to_fp16=precision == "fp16")


def _convert_to_fp16(model: "ModelProto") -> "ModelProto":
    """Convert weights and activations to FP16. Input, output and box decoding stay in FP32."""
    import_optional("onnxruntime")
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    excluded_nodes = find_decoding_nodes(model)
    graph = OnnxModel(convert_float_to_float16(model, keep_io_types=True, node_block_list=excluded_nodes))
    graph.remove_cascaded_cast_nodes()  # the converter leaves FP16 round trips between FP32 nodes
    graph.topological_sort()
    return graph.model


def _quantise_to_int8[Graph](model: Graph, inputs: Inputs, excluded_nodes: list[str]) -> Graph:
    import_optional("onnxruntime")
    nncf = import_optional("nncf")
    nncf.set_log_level(logging.ERROR)
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # irrelevant CUDA warning
    with redirect_stdout(sys.stderr):  # NNCF prints progress bars to stdout
        return nncf.quantize(
            model,
            nncf.Dataset(inputs, lambda rgb: {INPUT_NAME: to_network_input(rgb)}),
            preset=nncf.QuantizationPreset.MIXED,  # SiLU's output range is asymmetric
            subset_size=len(inputs),
            ignored_scope=nncf.Scope(names=excluded_nodes),
        )
