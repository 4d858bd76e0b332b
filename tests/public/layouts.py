"""Write generated signals in the publishers' layouts. Each writer fills one dataset directory of a mirror."""

import hashlib
import pickle

import numpy as np
import polars as pl
from eeglabio.raw import export_set
from scipy.io import savemat

from medts.datasets.public import apava
from medts.signals.channels import EEG_10_20

SEMISEGECG_RATES_HZ = {"ludb": 500, "qtdb": 250, "isp": 1000, "zhejiang": 2000, "ptbxl": 500}
SEMISEGECG_INDEX_NAMES = {"ludb": "LUDB", "qtdb": "QTDB", "isp": "ISP", "zhejiang": "Zhejiang"}
SEMISEGECG_SUBJECTS = {
    "train_labeled_1over16": [1],
    "train_labeled_1over8": [1, 2],
    "train_labeled_1over4": [1, 2, 3],
    "train_labeled_1over2": [1, 2, 3, 4],
    "train_unlabeled": [1, 2, 3, 4, 5],
    "valid": [6],
    "test": [7],
}


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_physionet(directory, files):
    """Write `files`, a mapping of paths to contents, and their `SHA256SUMS.txt` into `directory`."""
    checksums = "".join(f"{hashlib.sha256(content).hexdigest()} {name}\n" for name, content in sorted(files.items()))
    for name, content in {**files, "SHA256SUMS.txt": checksums.encode()}.items():
        write_file(directory / name, content)
    return directory


def generate_eeg_uv(seed, channel_count, sample_count, rate_hz, rhythm_hz):
    """Return [`channel_count`, `sample_count`] of white noise plus a sine at `rhythm_hz`, which can encode a class."""
    rng = np.random.default_rng(seed)
    phases = rng.uniform(0, 2 * np.pi, (channel_count, 1))
    rhythm = np.sin(2 * np.pi * rhythm_hz * np.arange(sample_count) / rate_hz + phases)
    return 20 * rhythm + rng.normal(0, 10, (channel_count, sample_count))


def write_adftd(directory, groups, sample_count=2600):
    """Write one subject per letter (A, C or F) in `groups`, from sub-001. Return their signals in µV at 500 Hz."""
    signals = {}
    for subject_number, group in enumerate(groups, 1):
        subject = f"sub-{subject_number:03}"
        signals[subject] = generate_eeg_uv(
            subject_number, len(EEG_10_20), sample_count, 500, {"A": 4, "F": 7, "C": 10}[group]
        )
        path = directory / f"derivatives/{subject}/eeg/{subject}_task-eyesclosed_eeg.set"
        path.parent.mkdir(parents=True)
        export_set(str(path), signals[subject] * 1e-6, 500, list(EEG_10_20))
    rows = "".join(f"{subject}\tF\t60\t{group}\t20\r\n" for subject, group in zip(signals, groups, strict=True))
    write_file(directory / "participants.tsv", f"participant_id\tGender\tAge\tGroup\tMMSE\r\n{rows}".encode())
    return signals


def write_apava(directory, trial_counts=(2,) * 23):
    """Write one subject per item of `trial_counts`, numbered from 1. Return their [trials, channels, time]."""
    directory.mkdir(parents=True, exist_ok=True)
    signals = {}
    for subject, trial_count in enumerate(trial_counts, 1):
        signal = generate_eeg_uv(
            subject, 16, trial_count * 1280, 256, 4 if subject in apava.ALZHEIMER_SUBJECTS else 10
        ).astype(np.float32)
        signals[subject] = np.split(signal, trial_count, axis=1)
        trial_cells = np.empty((1, trial_count), object)
        for index, trial in enumerate(signals[subject]):
            trial_cells[0, index] = trial
        data = {
            "label": np.array(apava.CHANNELS, object)[:, None],
            "fsample": 256.0,
            "trial": trial_cells,
            "cfg": {"a": 1},
        }
        savemat(directory / f"preproctrials{subject:02}.mat", {"data": data})
    return signals


def write_medformer(directory, labels, shape):
    """Write `labels`, class indices by ID, and return the features by ID, of `shape` [windows, time, channels]."""
    features = {subject: np.random.default_rng(subject).normal(size=shape) for subject in labels}
    for name in ("Feature", "Label"):
        (directory / name).mkdir(parents=True)
    for subject, windows in features.items():
        np.save(directory / f"Feature/feature_{subject:02}.npy", windows)
    np.save(directory / "Label/label.npy", np.array([(label, subject) for subject, label in labels.items()], float))
    return features


def generate_ecg_lead(rate_hz, subject, lead=0):
    """Return 10 s of `lead` at `rate_hz` and each sample's wave class, which is the same for all leads of `subject`."""
    times_s = np.arange(10 * rate_hz) / rate_hz
    phase_s = (times_s + 0.07 * subject) % (0.75 + 0.03 * (subject % 8))
    signal = np.random.default_rng([rate_hz, subject, lead]).normal(0, 0.01, len(times_s))
    classes = np.zeros(len(times_s), np.int64)
    for wave, (onset_s, duration_s, amplitude) in enumerate(((0.05, 0.1, 0.15), (0.21, 0.09, 1), (0.42, 0.18, 0.3)), 1):
        wave_mask = (phase_s >= onset_s) & (phase_s < onset_s + duration_s)
        signal[wave_mask] += amplitude / (1 + lead) * np.sin(np.pi * (phase_s[wave_mask] - onset_s) / duration_s)
        classes[wave_mask] = wave
    return signal, classes


def write_semisegecg(directory):
    """Write all four datasets, the PTB-XL pool and every index: seven subjects of two leads each.

    LUDB's index has all four columns, and the others only `waveform` and `label`. QTDB's leads use one file of
    float labels, and ISP's filenames identify neither subject nor lead.
    """
    merged = {"train_labeled": [], "valid": [], "test": []}
    for dataset, title in SEMISEGECG_INDEX_NAMES.items():
        leads = {
            subject: [_write_lead(directory, dataset, subject, lead) for lead in (0, 1)] for subject in range(1, 8)
        }
        for index_name, subjects in SEMISEGECG_SUBJECTS.items():
            table = pl.DataFrame([row for subject in subjects for row in leads[subject]])
            columns = table.columns if dataset == "ludb" else ["waveform", "label"]
            write_file(
                directory / f"index/{dataset}/{title}_{index_name}.csv", table.select(columns).write_csv().encode()
            )
            merged_name = index_name.replace("unlabeled", "labeled")
            if merged_name in merged:
                paths = {
                    "waveform": f"{dataset}/ecg/" + pl.col("waveform"),
                    "label": f"{dataset}/label/" + pl.col("label"),
                }
                merged[merged_name].append(table.select(**paths))
    unlabelled_waveforms = [
        _write_lead(directory, "ptbxl", subject, lead)["waveform"] for subject in range(8, 15) for lead in (0, 1)
    ]
    merged["unlabeled"] = [pl.DataFrame({"waveform": [f"ptbxl/ecg/{name}" for name in unlabelled_waveforms]})]
    for index_name, tables in merged.items():
        write_file(directory / f"index/merged/merged_{index_name}.csv", pl.concat(tables).write_csv().encode())
    return directory


def _write_lead(directory, dataset, subject, lead):
    name = ("I", "aVF")[lead]
    stems = {"ludb": f"{subject}_lead_{name}", "qtdb": f"sel{subject}_{lead}", "isp": f"{2 * subject + lead}"}
    waveform = stems.get(dataset, f"{subject}_{name}") + ".pkl"
    label = f"sel{subject}.pkl" if dataset == "qtdb" else waveform
    signal, classes = generate_ecg_lead(SEMISEGECG_RATES_HZ[dataset], subject, lead)
    write_file(directory / dataset / "ecg" / waveform, pickle.dumps(signal))
    if dataset != "ptbxl":
        write_file(
            directory / dataset / "label" / label, pickle.dumps(classes.astype(float) if dataset == "qtdb" else classes)
        )
    return {"waveform": waveform, "label": label, "sample_rate": SEMISEGECG_RATES_HZ[dataset], "ID": subject}
