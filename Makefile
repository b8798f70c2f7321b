# Every target makes the environment that it needs in $(VENV). To use a sparsecli that is already
# installed, run: make batch SPARSECLI=sparsecli
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SPARSECLI ?= $(BIN)/sparsecli
INSTALLED := $(if $(filter file,$(origin SPARSECLI)),$(VENV)/installed)

.PHONY: demo test lint bench batch dictionaries pictures clean
.DELETE_ON_ERROR:
.SECONDARY:

SAMPLES := sample_images
PHOTOS := $(wildcard $(SAMPLES)/photos/*.png)

demo: $(addprefix demo/,atoms.png denoise.png inpaint.png upscale.png labels.csv textures.png)
	@echo "The pictures are in demo/"

test: $(VENV)/with-test
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4

lint: $(VENV)/with-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# PARTS picks some, as in: make bench PARTS="coding denoising"
bench: $(VENV)/with-bench
	$(BIN)/python -m benchmarks $(PARTS)

clean:
	rm -rf demo build $(VENV)

$(VENV)/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/with-%: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

# ---- A folder in, a folder out: make -j4 batch IN=scans OUT=clean

IN ?= $(SAMPLES)/photos
OUT ?= demo/batch
INPUTS := $(wildcard $(foreach suffix,png jpg jpeg tif tiff PNG JPG JPEG TIF TIFF,$(IN)/*.$(suffix)))

batch: $(INPUTS:$(IN)/%=$(OUT)/%)

# An output is whole or absent, so an interrupted run needs no cleaning up.
$(OUT)/%: $(IN)/% | $(INSTALLED)
	@mkdir -p $(@D)
	$(SPARSECLI) denoise '$<' -o '$@'

# ---- The demo

WORK := demo/work

$(WORK): | $(INSTALLED)
	mkdir -p $@

$(WORK)/atoms.npz: $(PHOTOS) | $(WORK)
	$(SPARSECLI) extract $^ | $(SPARSECLI) preprocess --center --normalize | $(SPARSECLI) learn -o $@

demo/atoms.png: $(WORK)/atoms.npz
	$(SPARSECLI) show $< --sort -o $@

$(WORK)/noisy.png: $(SAMPLES)/photos/astronaut.png | $(WORK)
	$(SPARSECLI) degrade $< --noise 25 -o $@

demo/denoise.png: $(WORK)/noisy.png
	$(SPARSECLI) denoise $< | $(SPARSECLI) compare $< -o $@ > /dev/null

demo/inpaint.png: $(SAMPLES)/scratched.png $(SAMPLES)/scratches.png | $(WORK)
	$(SPARSECLI) inpaint $< --mask $(lastword $^) | $(SPARSECLI) compare $< -o $@ > /dev/null

$(WORK)/small.png: $(SAMPLES)/photos/cameraman.png | $(WORK)
	$(SPARSECLI) degrade $< --downscale 3 -o $@

$(WORK)/large.png: $(WORK)/small.png
	$(SPARSECLI) upscale $< --scale 3 -o $@

$(WORK)/textures.npz: $(wildcard $(SAMPLES)/textures/train/*/*.png) | $(WORK)
	$(SPARSECLI) classify train $(SAMPLES)/textures/train -o $@

demo/labels.csv: $(WORK)/textures.npz
	$(SPARSECLI) classify predict $(SAMPLES)/textures/test --recursive -m $< -o $@

demo/upscale.png: $(WORK)/small.png $(WORK)/large.png | $(VENV)/installed
	$(BIN)/python docs/draw.py beside-bicubic $^ $@

demo/textures.png: demo/labels.csv | $(VENV)/installed
	$(BIN)/python docs/draw.py labelled $< $@

# ---- The pictures in docs/

pictures: demo
	$(BIN)/python docs/draw.py manual docs/pictures
	cp $(addprefix demo/,denoise.png inpaint.png upscale.png textures.png) docs/pictures

# ---- The shipped dictionaries. See docs/development.md.

SPARSECLI_DATA ?= ../shared/data
export SPARSECLI_DATA
BUILT := build/dictionaries
SHIPPED := patches denoise-gray denoise-rgb inpaint upscale-2 upscale-3 upscale-4
UNROLLED := $(BIN)/sparsecli learn --method unrolled

dictionaries: $(SHIPPED:%=$(BUILT)/%.npz)
	cp $^ sparsecli/data

build/training-%: | $(VENV)/installed
	$(BIN)/python -m benchmarks.training_set $* $@
	mkdir -p $(BUILT)

$(BUILT)/patches.npz: build/training-gray
	$(BIN)/sparsecli learn $< --color-space gray --iterations 300 -o $@

$(BUILT)/upscale-%.npz: build/training-gray
	$(BIN)/sparsecli learn $< --method coupled --scale $* -o $@

$(BUILT)/denoise-gray.npz: build/training-gray | $(VENV)/with-train
	$(UNROLLED) $< --color-space gray --iterations 36000 -o $@

$(BUILT)/denoise-rgb.npz: build/training-rgb | $(VENV)/with-train
	$(UNROLLED) $< --color-space rgb --iterations 25000 -o $@

$(BUILT)/inpaint.npz: build/training-gray | $(VENV)/with-train
	$(UNROLLED) $< --color-space gray --task inpaint --steps 24 --iterations 16000 -o $@
