"""`synth export`: convert a run to ONNX, OpenVINO or Ultralytics, and verify it before writing it."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, get_args

from synth.datasets.class_mapping import ClassMappingOption
from synth.errors import InputError
from synth.filesystem import expand_user_path, write_atomically
from synth.output_paths import lock_output_file, validate_no_overlap, validate_output_file
from trainers.adapters import load_inference_network
from trainers.embedded_files import CHECKPOINT_SUFFIX, embed_files, read_embedded_file
from trainers.evaluation.runner import check_sample_size
from trainers.exporting import converters, ultralytics_metadata, verification
from trainers.exporting.ultralytics_metadata import (
    OPENVINO_DIRECTORY_SUFFIX,
    SIDECAR_FILE,
    FrameSize,
    uses_ultralytics_layout,
)
from trainers.inference import backends
from trainers.inference.backends import EXPORT_RECORD_KEY, RUN_METADATA_KEY, InferenceBackend, Precision
from trainers.provenance import PROVENANCE_FILE, TrainingProvenance, read_provenance
from trainers.runs import RUN_METADATA_FILE, RunMetadata, read_run_metadata

if TYPE_CHECKING:
    from trainers.adapters.interface import Network

log = logging.getLogger(__name__)

ExportFormat = Literal["onnx", "openvino", "ultralytics"]
SUFFIXES: dict[ExportFormat, str] = {"onnx": ".onnx", "openvino": ".xml", "ultralytics": CHECKPOINT_SUFFIX}
AP_LOSS_WARNING_THRESHOLD = 0.03


@dataclass(frozen=True)
class ExportResult:
    path: Path  # the `.onnx` or `.pt` file, or the `.xml` file next to its `.bin` weights
    format: ExportFormat
    precision: Precision
    megabytes: float
    accuracy: verification.ExportAccuracy | None
    warnings: list[str]
    ultralytics_path: Path | None = (
        None  # the argument of Ultralytics' `YOLO`; None if it cannot run the model
    )
    ultralytics_arguments: dict[str, Any] = field(default_factory=dict)  # of its `predict`

    def __str__(self) -> str:
        summary = f"Wrote {self.path} ({self.precision}, {self.megabytes:.1f} MB)."
        if self.ultralytics_path:
            arguments = "".join(f", {name}={value}" for name, value in self.ultralytics_arguments.items())
            summary += f"\nIn Ultralytics: YOLO({str(self.ultralytics_path)!r}).predict(source{arguments})"
        return f"{summary}\n{self.accuracy}" if self.accuracy else summary


def export(
    run: str | Path,
    out: str | Path | None = None,
    *,
    format: ExportFormat | None = None,
    precision: Precision = "fp32",
    data: str | Path | None = None,
    images: str | Path | None = None,
    classes: ClassMappingOption = None,
    frame_size: FrameSize = None,
) -> ExportResult:
    """Export a run to a model file that embeds its classes and input size.

    `out` is a file or a directory, by default `exports` in the run. `format` is ONNX unless `out` ends in
    `.xml` or `.pt`. INT8 is calibrated on the train split of `data`, and the AP loss is measured on its val
    split. For FP16 and INT8, `data` defaults to the run's training data. `frame_size` is the width and height
    of the images on which Ultralytics will run an ONNX or OpenVINO export; it then pads them as we do.
    """
    run = expand_user_path(run)
    metadata = read_run_metadata(run)
    format = format or next((name for name in SUFFIXES if str(out).lower().endswith(SUFFIXES[name])), "onnx")
    _validate_options(format, precision, frame_size)
    path = _resolve_output_path(run, out, SUFFIXES[format], precision)
    ultralytics_directory = _resolve_ultralytics_directory(path, metadata)
    provenance = read_provenance(run)
    source = expand_user_path(data) if data else None
    if not source and precision != "fp32":
        source = verification.find_training_data(provenance)
    if precision == "int8" and not source:
        raise InputError("INT8 needs calibration images, but the training data is missing. Pass --data DIR.")
    input_paths = (source, images, *(entry.path for entry in provenance.sources))
    validate_no_overlap(path, map(expand_user_path, filter(None, input_paths)))
    if format != "ultralytics":
        backends.import_optional("onnxruntime" if format == "onnx" else "openvino")
    network = load_inference_network(run, "cpu")
    original = replace(backends.wrap_torch_module(metadata, network), training_digests=provenance)
    calibration = verification.load_calibration_data(original, source, images, classes) if source else None

    with TemporaryDirectory(prefix="herdsynth-") as temporary_directory:
        temporary_path = Path(temporary_directory, "model").with_suffix(SUFFIXES[format])
        if format == "ultralytics":
            _write_checkpoint(run, original, temporary_path)
        else:
            _write_graph(network, original, temporary_path, precision, calibration, frame_size)
        accuracy = None
        if calibration:
            exported = backends.open_backend(temporary_path, "cpu")
            accuracy = verification.measure_export_accuracy(original, exported, calibration)
        with lock_output_file(path):
            for temporary_file, file in zip(_list_files(temporary_path), _list_files(path), strict=True):
                write_atomically(file, temporary_file.read_bytes())
                if ultralytics_directory and ultralytics_directory != path.parent:
                    write_atomically(ultralytics_directory / file.name, temporary_file.read_bytes())
            if ultralytics_directory:
                fields = ultralytics_metadata.build_metadata(metadata, frame_size)
                ultralytics_metadata.write_sidecar(ultralytics_directory, fields)

    warnings = check_sample_size(accuracy.images) if accuracy else []
    if accuracy and accuracy.ap_lost > AP_LOSS_WARNING_THRESHOLD:
        warnings.append(f"{precision} lowers AP by {accuracy.ap_lost:.2f}. Consider a higher --precision.")
    if not accuracy and precision != "fp32":
        warnings.append("The AP loss was not measured: the training data was not found. Pass --data DIR.")
    for warning in warnings:
        log.warning("%s", warning)
    megabytes = sum(file.stat().st_size for file in _list_files(path)) / 1e6
    result = ExportResult(path, format, precision, megabytes, accuracy, warnings)
    if not uses_ultralytics_layout(metadata):
        return result
    arguments = ultralytics_metadata.build_predict_arguments(metadata)
    return replace(result, ultralytics_path=ultralytics_directory or path, ultralytics_arguments=arguments)


def _validate_options(format: ExportFormat, precision: Precision, frame_size: FrameSize) -> None:
    for option, value, choices in (("format", format, ExportFormat), ("precision", precision, Precision)):
        if value not in get_args(choices):
            raise InputError(f"--{option} {value}: choose from {', '.join(get_args(choices))}.")
    if frame_size and (len(frame_size) != 2 or min(frame_size) < 1):
        raise InputError(f"--frame-size {frame_size}: give a positive width and height, such as 1280 720.")
    if format == "ultralytics" and (precision != "fp32" or frame_size):
        raise InputError("--precision and --frame-size need --format onnx or openvino, not ultralytics.")


def _write_graph(
    network: "Network",
    original: InferenceBackend,
    path: Path,
    precision: Precision,
    calibration: verification.CalibrationData | None,
    frame_size: FrameSize,
) -> None:
    """Write an ONNX or OpenVINO model, after verifying its FP32 graph against `original`."""
    metadata, properties = original.run_metadata, _build_properties(original, precision)
    log.info("Exporting %s at %s", metadata.architecture, metadata.tiling)
    batched = ultralytics_metadata.has_dynamic_shape(metadata, frame_size)
    graph, write_model = converters.trace_network(network, metadata, batched), converters.write_openvino
    if path.suffix == SUFFIXES["onnx"]:
        fields, write_model = ultralytics_metadata.build_metadata(metadata, frame_size), converters.write_onnx
        properties |= {key: str(value) for key, value in fields.items()}
    write_model(graph, properties, path)
    verification.verify_export_outputs(original, backends.open_backend(path, "cpu"))
    if calibration and precision == "int8":
        inputs = verification.sample_calibration_inputs(calibration.train, metadata)
        write_model(graph, properties, path, precision, inputs)
    elif precision == "fp16":
        write_model(graph, properties, path, precision)


def _write_checkpoint(run: Path, original: InferenceBackend, path: Path) -> None:
    """Write an Ultralytics `.pt` file, and verify it both in Ultralytics and through our own reader."""
    from trainers.exporting import ultralytics_checkpoint

    metadata, provenance = _strip_paths(original)
    ultralytics_checkpoint.write_checkpoint(run, metadata, path)
    files = {RUN_METADATA_FILE: metadata.model_dump_json(), PROVENANCE_FILE: provenance.model_dump_json()}
    embed_files(path, files)
    reloaded = backends.open_backend(path, "cpu")
    for forward in (reloaded.forward, ultralytics_checkpoint.load_ultralytics_forward(path, metadata)):
        verification.verify_export_outputs(original, replace(reloaded, forward=forward))


def _resolve_output_path(run: Path, out: str | Path | None, suffix: str, precision: Precision) -> Path:
    """Return the model file to write. Only the files of an earlier export may be overwritten."""
    path = expand_user_path(out or run / "exports")
    if path.suffix.lower() not in SUFFIXES.values() or path.is_dir():
        path /= f"{run.resolve().name}-{precision}{suffix}"
    is_export = _is_export(path)
    for file, expected_suffix in zip(_list_files(path), (suffix, ".bin"), strict=False):
        validate_output_file(file, [expected_suffix], lambda _: is_export)
    return path


def _resolve_ultralytics_directory(path: Path, metadata: RunMetadata) -> Path | None:
    """Return the directory from which Ultralytics loads the OpenVINO export `path`, if it needs one.

    Ultralytics recognises the format by the directory's name, and loads its first `.xml` file.
    """
    if path.suffix.lower() != SUFFIXES["openvino"]:
        return None
    if path.parent.name.lower().endswith(OPENVINO_DIRECTORY_SUFFIX):
        directory = path.parent
    elif uses_ultralytics_layout(metadata):
        directory = path.with_name(path.stem + OPENVINO_DIRECTORY_SUFFIX)
    else:
        return None
    own_files = [*_list_files(directory / path.name), directory / SIDECAR_FILE]
    is_export = _is_export(own_files[0])
    for file in (*own_files, *directory.glob("*.xml")):
        validate_output_file(file, [file.suffix.lower()], lambda file: is_export and file in own_files)
    return directory


def _is_export(path: Path) -> bool:
    if path.suffix.lower() == CHECKPOINT_SUFFIX:
        return bool(read_embedded_file(path, RUN_METADATA_FILE))
    return path.is_file() and RUN_METADATA_KEY.encode() in path.read_bytes()


def _list_files(path: Path) -> list[Path]:
    return [path, path.with_suffix(".bin")] if path.suffix.lower() == SUFFIXES["openvino"] else [path]


def _strip_paths(backend: InferenceBackend) -> tuple[RunMetadata, TrainingProvenance]:
    """Return the metadata and training image digests to embed. Exports are distributed, so have no paths."""
    metadata = backend.run_metadata.model_copy(update={"init": Path(backend.run_metadata.init).name})
    return metadata, backend.training_digests.strip_paths()


def _build_properties(backend: InferenceBackend, precision: Precision) -> dict[str, str]:
    metadata, provenance = _strip_paths(backend)
    record = backends.ExportRecord(
        format_version=2 if uses_ultralytics_layout(metadata) else 1,
        precision=precision,
        cost=backend.compute_cost(),
        seen=provenance,
    )
    return {RUN_METADATA_KEY: metadata.model_dump_json(), EXPORT_RECORD_KEY: record.model_dump_json()}
