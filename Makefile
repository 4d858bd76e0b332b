# Every target sets up .venv first. It requires git, make and any recent python3: uv finds or downloads the Python
# version in .python-version.

PYTHON ?= python3
UV ?= $(or $(shell command -v uv),$(CURDIR)/.uv/bin/uv)
PYTEST := OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export DO_NOT_TRACK := 1
# Trust the operating system's certificates, as pip does.
export UV_SYSTEM_CERTS ?= true

.PHONY: run test test-quick lint benchmark constraints uv

run: .venv/installed
	.venv/bin/dvc repro
	@echo "The report: $(CURDIR)/reports/index.html"

test: .venv/installed
	$(PYTEST)

test-quick: .venv/installed
	$(PYTEST) -m "not slow"

lint: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

benchmark: .venv/installed
	.venv/bin/python -m benchmarks

constraints: | uv
	echo '# The versions that `make` installs. `make constraints` resolves the latest ones.' > constraints.txt
	"$(UV)" pip compile --quiet --universal --all-extras --no-annotate --no-header pyproject.toml >> constraints.txt

.venv/installed: pyproject.toml constraints.txt .venv/pyvenv.cfg | uv
	"$(UV)" pip install --quiet --python .venv --compile-bytecode --constraints constraints.txt \
		--editable ".[pipeline,onnx,dev]"
	touch $@

.venv/pyvenv.cfg: .python-version | uv
	"$(UV)" venv --quiet --clear --seed .venv

# python3 runs outside the checkout, where a version manager cannot fail on .python-version.
uv:
	@command -v "$(UV)" > /dev/null || { \
		cd / && $(PYTHON) -m venv "$(CURDIR)/.uv" && "$(CURDIR)/.uv/bin/pip" install --quiet uv; }
