"""`medts export`."""

from pathlib import Path

from medts.ownership import is_exported_model, require_owned


def export(ref: str, /, *, out: Path | None = None) -> None:
    """Write a model as ONNX, for any batch size, after checking it against PyTorch in ONNX Runtime.

    Parameters
    ----------
    ref
        A bundle directory, name@v1.2.0 or name#prod; or `delineator`, for the one that ships with medts.
    out
        The file to write. Default: the model's name with .onnx, in the current directory.
    """
    from medts.inference.export import export_onnx
    from medts.inference.model import load

    model = load() if ref == "delineator" and not Path(ref).is_dir() else load(ref)
    output_path = out or Path(f"{Path(model.manifest.name).name}.onnx")
    require_owned([output_path], is_exported_model, "Set --out to a new file.")
    difference = export_onnx(model, output_path)
    print(f"Wrote {output_path}. ONNX Runtime's probabilities differ from PyTorch's by at most {difference:.1e}.")
