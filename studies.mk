# The studies of docs/results.md. Each is a file in studies/, and src/study.py runs it.
STUDIES ?= outputs/studies
METRICS = val/accuracy,test/accuracy,test/object_accuracy,test/macro_f1,test/balanced_accuracy,test/auroc,test/kappa,test/micro_f1,test/ece,val/dice,test/dice,test/iou,test/hd95,train/steps,train/seconds

.PHONY: results

study-%: $(ENV) ## Train the runs of a study that the record lacks, as in make study-leaderboard
	$(BIN)/python src/study.py $* --folder '$(STUDIES)' $(OPTIONS) $(ARGS)
	@test ! -d '$(STUDIES)/$*' || \
		$(BIN)/capsnet-report 'input="$(STUDIES)/$*"' 'metrics=[$(METRICS)]' > /dev/null
	$(CURVES)

FLAG = $(if $(filter-out 0 false no,$(1)),--$(2))
OPTIONS = $(if $(ONLY),--only '$(ONLY)') $(call FLAG,$(AGAIN),again) $(call FLAG,$(QUICK),quick) \
	$(if $(RECORD),--record '$(RECORD)') $(patsubst -j%,--jobs %,$(filter-out -j,$(filter -j%,$(MAKEFLAGS))))

# TensorFlow's flower photos, unpacked.
study-photos: OPTIONS += $(if $(FLOWERS),'data.path="$(FLOWERS)"')

# Curves need checkpoints, so they are drawn only where the runs were trained.
AFFINE = $(STUDIES)/affine
study-affine: CURVES = test ! -d '$(AFFINE)/cnn_seed0' || $(BIN)/capsnet-robustness output=$(AFFINE) \
	'curves=[rotation,scale,shear]' \
	'ckpt_path=[$(AFFINE)/routing3_seed0,$(AFFINE)/routing1_seed0,$(AFFINE)/cnn_seed0]'

# Goes on only if these runs are rows of the page's record, and so not from RECORD= or ARGS=.
ON_PAGE = for run in $(1); do grep -qs 'recorded_in.*/docs/results/runs.csv' "$$run/run.json" || exit 0; done
COPY = $(if $(wildcard $(1)),cp $(1) $(2);)
OVERLAP = $(STUDIES)/multimnist/routing3_seed0

results: $(ENV) ## Write the tables and pictures of docs/results.md from docs/results/runs.csv
	$(BIN)/python src/study.py --publish
	@$(call ON_PAGE,$(patsubst %,'$(AFFINE)/%_seed0',routing3 routing1 cnn)); \
		$(call COPY,$(AFFINE)/robustness.csv,docs/results) $(call COPY,$(AFFINE)/robustness.png,docs/images)
	@$(call ON_PAGE,'$(OVERLAP)'); $(call COPY,$(OVERLAP)/figures/separation.png,docs/images)
