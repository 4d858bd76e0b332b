"""Write small recordings byte by byte, so that a test can set any field to a non-standard value."""

import numpy as np

PATIENT = "Quenneville"


def make_edf_signal(label, digital, per_record=100, unit="uV", physical=(-1000, 1000), digital_range=(-1000, 1000)):
    """Return one EDF signal for `write_edf`. With the default ranges, one ADC count equals one `unit`."""
    return {
        "fields": [label, "", unit, *physical, *digital_range, "", per_record, ""],
        "records": np.asarray(digital).reshape(-1, per_record),
    }


def write_edf(path, traces, *, onsets_s=None, record_s=1, declared_record_count=None, note=b""):
    """Write `traces` to `path` and return it. `onsets_s` selects EDF+D, and the suffix `.bdf` selects BDF."""
    format_name, sample_bytes = ("BDF", 3) if path.suffix.lower() == ".bdf" else ("EDF", 2)
    fields = [edf_signal["fields"] for edf_signal in traces]
    blocks = [
        [row.astype("<i4").view("u1").reshape(-1, 4)[:, :sample_bytes].tobytes() for row in edf_signal["records"]]
        for edf_signal in traces
    ]
    if onsets_s is not None:
        fields.append([f"{format_name} Annotations", "", "", -1, 1, -32768, 32767, "", 60 // sample_bytes, ""])
        blocks.append([(f"+{onset}\x14\x14".encode() + note + b"\x14").ljust(60, b"\0") for onset in onsets_s])
    fixed_fields = [
        (b"\xffBIOSEMI" if format_name == "BDF" else "0", 8),
        (f"X F 02-MAY-1951 {PATIENT}", 80),
        ("Startdate X X X X", 80),
        ("01.01.20", 8),
        ("00.00.00", 8),
        (256 * (len(fields) + 1), 8),
        ("" if onsets_s is None else f"{format_name}+D", 44),
        (len(blocks[0]) if declared_record_count is None else declared_record_count, 8),
        (record_s, 8),
        (len(fields), 4),
    ]
    signal_fields = [
        (edf_signal[index], size)
        for index, size in enumerate((16, 80, 8, 8, 8, 8, 8, 80, 8, 32))
        for edf_signal in fields
    ]
    header = (
        (value if isinstance(value, bytes) else str(value).encode()).ljust(size)
        for value, size in fixed_fields + signal_fields
    )
    path.write_bytes(b"".join(header) + b"".join(b"".join(record) for record in zip(*blocks, strict=True)))
    return path


def write_wfdb(stem, digital, *, rate="250", gain="200/mV", samples_per_frame=None, newline="\n"):
    """Write `digital`, a dict of channel name to ADC counts, in format 16, and return the header path."""
    samples_per_frame = samples_per_frame or [1] * len(digital)
    frames = np.hstack(
        [np.reshape(values, (-1, count)) for values, count in zip(digital.values(), samples_per_frame, strict=True)]
    )
    frames.astype("<i2").tofile(f"{stem}.dat")
    lines = [f"{stem.name} {len(digital)} {rate} {len(frames)}"]
    for (name, values), count in zip(digital.items(), samples_per_frame, strict=True):
        checksum = (int(np.sum(values)) + 32768) % 65536 - 32768
        lines.append(f"{stem.name}.dat 16x{count} {gain} 16 0 {values[0]} {checksum} 0 {name}")
    header = stem.with_name(f"{stem.name}.hea")
    header.write_text("\n".join([*lines, f"# Name: {PATIENT}", ""]), newline=newline)
    return header


def make_counts(shape, seed=0):
    return np.random.default_rng(seed).integers(-1000, 1000, shape)


def replace_bytes(path, old, new):
    data = path.read_bytes()
    assert old in data
    path.write_bytes(data.replace(old, new, 1))


def truncate_file(path, byte_count):
    path.write_bytes(path.read_bytes()[:-byte_count])
