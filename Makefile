# Every target makes the environment that it needs in $(VENV). To use a sparsecli that is already
# installed, run: make batch SPARSECLI=sparsecli
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SPARSECLI ?= $(BIN)/sparsecli
INSTALLED := $(if $(filter file,$(origin SPARSECLI)),$(VENV)/installed)

.PHONY: demo test lint bench batch dictionaries estimator pictures clean
.DELETE_ON_ERROR:
.SECONDARY:

SAMPLES := sample_images
UNSEEN := $(SAMPLES)/unseen
PHOTOS := $(wildcard $(SAMPLES)/photos/*.png)
DEMO := $(patsubst %,demo/%.png,atoms denoise deblur inpaint upscale classify)

demo: $(DEMO)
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
	$(BIN)/pip install --quiet --editable '.[formats]'
	touch $@

$(VENV)/with-%: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

# ---- A folder in, a folder out: make -j4 batch IN=scans OUT=clean

IN ?= $(SAMPLES)/photos
OUT ?= demo/batch
# Make cannot take names with spaces or with its own punctuation, so those are left out too.
LIST := find '$(IN)/' -mindepth 1 -maxdepth 1 ! -type d ! -name '.*' | sed 's|.*/||'
TAKEN := '^[^][:space:]"'"'"'$$:;%*?[\\\#=|]+\.(a?png|tiff?|btf|jpe?g|jpe|jfif|mpo|webp|gif|bmp|p[nbgp]m|npy|avif|jxl|fits?|fts|fz|nii|(nii|fits)\.gz|mrcs?|dcm)$$'

batch: $(addprefix $(OUT)/,$(shell $(LIST) | grep -iE $(TAKEN)))
	@$(LIST) | grep -viE $(TAKEN) | tr -c '[:print:]\n' '?' | sed 's/^/batch: left out /' >&2

# An output is whole or absent, so an interrupted run needs no cleaning up.
$(OUT)/%: $(IN)/% | $(INSTALLED)
	@mkdir -p $(@D)
	$(SPARSECLI) denoise '$<' -o '$@'

# ---- The demo

WORK := demo/work
DRAW := $(BIN)/python docs/draw.py

$(WORK): | $(VENV)/installed
	mkdir -p $@

$(WORK)/atoms.npz: $(PHOTOS) | $(WORK)
	$(SPARSECLI) extract $^ | $(SPARSECLI) preprocess --center --normalize | $(SPARSECLI) learn -o $@

demo/atoms.png: $(WORK)/atoms.npz
	$(SPARSECLI) show $< --sort --zoom 4 -o $@

demo/denoise.png: $(SAMPLES)/real/noisy.jpg | $(WORK)
	$(SPARSECLI) denoise $< -o $(WORK)/clean.png
	$(DRAW) zoomed --box 230 290 450 470 $@ 'as shot' $< denoise $(WORK)/clean.png

demo/deblur.png: $(SAMPLES)/real/shaken.jpg | $(WORK)
	$(SPARSECLI) deblur $< -o $(WORK)/sharp.png --save-kernel $(WORK)/blur.bmp
	$(DRAW) row --height 250 $@ 'as shot' $< deblur $(WORK)/sharp.png 'its blur' $(WORK)/blur.bmp

demo/inpaint.png: $(SAMPLES)/scratched.png $(SAMPLES)/scratches.png | $(WORK)
	$(SPARSECLI) inpaint $< --mask $(lastword $^) -o $(WORK)/repaired.png
	$(DRAW) row $@ scratched $< inpaint $(WORK)/repaired.png

demo/upscale.png: $(UNSEEN)/coins.png | $(WORK)
	$(SPARSECLI) degrade $< --downscale 3 -o $(WORK)/small.png
	$(SPARSECLI) upscale $(WORK)/small.png --scale 3 -o $(WORK)/large.png
	$(DRAW) row $@ bicubic $(WORK)/small.png upscale $(WORK)/large.png

demo/classify.png: $(wildcard $(SAMPLES)/textures/*/*/*.png) | $(WORK)
	$(SPARSECLI) classify train $(SAMPLES)/textures/train -o $(WORK)/textures.npz
	$(SPARSECLI) classify predict $(SAMPLES)/textures/test -r -m $(WORK)/textures.npz -o $(WORK)/labels.csv
	$(DRAW) labelled $@ $(WORK)/labels.csv

# ---- The pictures in docs/

pictures: $(DEMO) $(addprefix $(WORK)/,preview.png preprocessing.png holes.png stack.png components.png colour.png structures.png filters.png flaws.png path.png)
	cp $^ docs/pictures

$(WORK)/preview.png: $(UNSEEN)/coins.png | $(WORK)
	$(SPARSECLI) degrade $< --noise 15 | $(SPARSECLI) denoise --preview $@ --region 150,90,180,150

$(WORK)/preprocessing.png: $(UNSEEN)/coins.png | $(WORK)
	$(SPARSECLI) preprocess $< --center -o $(WORK)/centred.png
	$(SPARSECLI) preprocess $< --center --normalize -o $(WORK)/normalised.png
	$(SPARSECLI) preprocess $< --center --normalize --whiten -o $(WORK)/whitened.png
	$(DRAW) row $@ photograph $< $(foreach step,centred normalised whitened,$(step) $(WORK)/$(step).png)

# The gallery's commands are taken from its page, so that the two cannot differ.
GALLERY := $(WORK)/gallery

$(GALLERY)/drawn: docs/gallery.md $(PHOTOS) | $(WORK)
	mkdir -p $(@D)
	sed -n '/^sparsecli/ {s|sparsecli |$(SPARSECLI) |g; s|-o |-o $(@D)/|; p;}' $< | sh -ex
	touch $@

$(WORK)/components.png: $(GALLERY)/drawn
	$(DRAW) row $@ $(foreach name,pca ica nmf sparse,$(name) $(GALLERY)/$(name).png)

$(WORK)/colour.png: $(GALLERY)/drawn
	$(DRAW) row $@ normalised $(GALLERY)/colour.png whitened $(GALLERY)/white.png

$(WORK)/structures.png: $(GALLERY)/drawn
	$(DRAW) row $@ tree $(GALLERY)/tree.png grid $(GALLERY)/grid.png

$(WORK)/filters.png: $(GALLERY)/drawn
	$(DRAW) row $@ patches $(GALLERY)/patchwise.png convolutional $(GALLERY)/filters.png

$(WORK)/flaws.png: $(SAMPLES)/flawed.png | $(WORK)
	$(SPARSECLI) learn $(SAMPLES)/textures/train/brick -o $(WORK)/good.npz
	$(SPARSECLI) encode $< -d $(WORK)/good.npz --error-map $(WORK)/errors.png -o /dev/null
	$(DRAW) row --height 256 $@ flawed $< 'error map' $(WORK)/errors.png

$(WORK)/path.png: docs/gallery.md | $(WORK)
	$(DRAW) path $@ $<

$(WORK)/holes.png: $(UNSEEN)/immunohistochemistry.png | $(WORK)
	$(DRAW) holes $(WORK)/holed.png $<
	$(SPARSECLI) inpaint $(WORK)/holed.png --mask-color '#00ff00' --method unrolled -o $(WORK)/filled.png
	$(SPARSECLI) inpaint $(WORK)/holed.png --mask-color '#00ff00' --method texture -o $(WORK)/textured.png
	$(DRAW) row $@ 'holes of 4 to 64 pixels' $(WORK)/holed.png unrolled $(WORK)/filled.png texture $(WORK)/textured.png original $<

$(WORK)/stack.png: $(UNSEEN)/immunohistochemistry.png | $(WORK)
	$(DRAW) movie $< $(WORK)/light.tif $(WORK)/counts.tif
	$(SPARSECLI) denoise $(WORK)/counts.tif --depth float --method combined -o $(WORK)/alone.tif
	$(SPARSECLI) denoise $(WORK)/counts.tif --depth float -o $(WORK)/together.tif
	$(DRAW) frames $@ photons $(WORK)/counts.tif 'frame by frame' $(WORK)/alone.tif denoise $(WORK)/together.tif truth $(WORK)/light.tif

# ---- The shipped dictionaries. See docs/development.md.

SPARSECLI_DATA ?= ../shared/data
export SPARSECLI_DATA
BUILT := build/dictionaries
DENOISERS := $(foreach space,gray rgb,denoise-$(space) denoise-$(space)-real)
SHIPPED := patches $(DENOISERS) inpaint upscale upscale-2 upscale-3 upscale-4
# glibc would hand each step's tensors back to the system, which costs a seventh of the time.
KEEP_MEMORY := MALLOC_TRIM_THRESHOLD_=4000000000 MALLOC_MMAP_THRESHOLD_=1000000000
UNROLLED := $(KEEP_MEMORY) $(BIN)/sparsecli learn --method unrolled

dictionaries: $(SHIPPED:%=ship-%)

# One file, as in: make ship-inpaint
ship-%: $(BUILT)/%.npz
	$(BIN)/python -m training.packing $< sparsecli/data/$*.npz

# It tells the denoisers what kind of noise the real pairs have, so run it before `make dictionaries`.
estimator: build/training-rgb | $(VENV)/with-train
	$(BIN)/python -m training.estimator $< sparsecli/data/estimator.npy

build/training-%: | $(VENV)/installed
	$(BIN)/python -m training.images $* $@
	mkdir -p $(BUILT)

$(BUILT)/patches.npz: build/training-small
	$(BIN)/sparsecli learn $< --color-space gray --iterations 300 -o $@

$(BUILT)/upscale-%.npz: build/training-small
	$(BIN)/sparsecli learn $< --method coupled --scale $* -o $@

$(BUILT)/denoise-%.npz: build/training-scenes | $(VENV)/with-train
	$(UNROLLED) $< --task denoise-white --color-space $* --batch-size 10 --learning-rate 0.001 --iterations 100000 -o $@

$(BUILT)/denoise-%-real.npz: build/training-% | $(VENV)/with-train
	$(UNROLLED) $</noisy --truth $</clean --task denoise-real --color-space $* --batch-size 10 --learning-rate 0.001 --iterations 100000 -o $@

$(BUILT)/inpaint.npz: build/training-large | $(VENV)/with-train
	$(UNROLLED) $< --color-space gray --task inpaint --steps 18 --batch-size 8 --learning-rate 0.001 --iterations 50000 -o $@

$(BUILT)/upscale.npz: build/training-sharp | $(VENV)/with-train
	$(UNROLLED) $< --task upscale --batch-size 4 --learning-rate 0.001 --iterations 90000 -o $@
