# The studies of docs/results.md. A run is a make target, so make skips the finished ones, and
# `make -j2` trains two at a time.
STUDIES ?= outputs/studies
METRICS = val/accuracy,test/accuracy,test/object_accuracy,test/macro_f1,test/balanced_accuracy,test/auroc,train/steps,train/seconds

# $(call run,STUDY,NAME,OVERRIDES) adds a run to a study.
run = $(eval study-$1: $(STUDIES)/$1/$2/metrics.json)$(eval $(STUDIES)/$1/$2/metrics.json: OVERRIDES = $3)
report = $(BIN)/capsnet-report input=$1 'metrics=[$(METRICS)]'

# A run that died before its first save has trained nothing, and starts again.
$(STUDIES)/%/metrics.json: | $(ENV)
	$(if $(wildcard $(@D)/checkpoints/*.ckpt),$(BIN)/python src/train.py resume=$(@D),\
	rm -rf $(@D) && $(BIN)/python src/train.py $(OVERRIDES) $(ARGS) hydra.run.dir=$(@D))

.PHONY: results study-paper study-ablation study-tuning study-multimnist study-affine \
	study-fashion study-efficient study-smallnorb study-routings study-photos

$(call run,paper,capsnet,experiment=paper)
study-paper: ## The paper's model on MNIST
	$(call report,$(STUDIES)/paper)

ablation = $(call run,ablation,routing$1_weight$2_seed$3,experiment=ablation \
	model.routing.iterations=$1 loss.reconstruction_weight=$2 seed=$3)
$(foreach seed,0 1 2,\
	$(foreach rounds,1 3,$(foreach weight,0 0.0005,$(call ablation,$(rounds),$(weight),$(seed))))\
	$(call ablation,3,0.01,$(seed)))
study-ablation: ## Whether routing and reconstruction help
	$(call report,$(STUDIES)/ablation)

# Both models get the same three learning rates on each data set. The test sets stay unseen.
tuning = $(call run,tuning,$1_$2_$3,experiment=$1 model=$2 optimizer.lr=$3 test=false \
	trainer.max_steps=150 trainer.val_check_interval=null callbacks.dashboard.enabled=false)
$(foreach data,multimnist affine fashion,$(foreach model,capsnet_small cnn_small,\
	$(foreach rate,0.002 0.005 0.0125,$(call tuning,$(data),$(model),$(rate)))))
study-tuning: ## Choose the learning rates of the next three
	$(call report,$(STUDIES)/tuning)

# The best of the three on every data set. The presets hold the CapsNet's.
CNN = model=cnn_small optimizer.lr=0.0125

$(call run,multimnist,routing3,experiment=multimnist)
$(call run,multimnist,routing1,experiment=multimnist model.routing.iterations=1)
$(call run,multimnist,cnn,experiment=multimnist $(CNN))
study-multimnist: ## Whether capsules separate overlapping digits
	$(call report,$(STUDIES)/multimnist)

$(call run,affine,routing3,experiment=affine)
$(call run,affine,routing1,experiment=affine model.routing.iterations=1)
$(call run,affine,cnn,experiment=affine $(CNN))
study-affine: ## Whether capsules withstand affine change
	$(BIN)/capsnet-robustness output=$(STUDIES)/affine \
		'ckpt_path=[$(STUDIES)/affine/routing3,$(STUDIES)/affine/routing1,$(STUDIES)/affine/cnn]'
	$(call report,$(STUDIES)/affine)

$(call run,fashion,capsnet,experiment=fashion)
$(call run,fashion,cnn,experiment=fashion $(CNN))
study-fashion: ## Capsules and a CNN on Fashion-MNIST
	$(call report,$(STUDIES)/fashion)

$(call run,efficient,efficient_capsnet,experiment=efficient schedule=short_warmup trainer.max_epochs=6)
study-efficient: ## Efficient-CapsNet on MNIST
	$(call report,$(STUDIES)/efficient)

$(call run,smallnorb,matrix,experiment=smallnorb data.val_toys=[])
$(call run,smallnorb,matrix_held_out,experiment=smallnorb)
$(call run,smallnorb,matrix_short,experiment=smallnorb trainer.max_epochs=3)
$(call run,smallnorb,cnn,experiment=smallnorb data.val_toys=[] model=cnn_small)
study-smallnorb: ## Matrix capsules and a CNN on smallNORB
	$(call report,$(STUDIES)/smallnorb)

routing = $(call run,routings,$1_$2,experiment=demo model=$1 routing=$2)
$(foreach name,dynamic em vb self inverted_attention random,$(call routing,capsnet_small,$(name)))
$(foreach name,em em2 vb,$(call routing,matrix,$(name)))
study-routings: ## Every routing algorithm on the bundled digits
	$(call report,$(STUDIES)/routings)

# TensorFlow's flower photos, unpacked.
FLOWERS ?= flowers
photos = $(call run,photos,$1_seed$2,experiment=photos data.path=$(FLOWERS) model=$1 seed=$2)
$(foreach seed,0 1 2,$(foreach model,backbone backbone_linear,$(call photos,$(model),$(seed))))
study-photos: ## Capsules and a linear head on a pretrained ResNet-18
	$(call report,$(STUDIES)/photos)

results: $(ENV) ## Copy the studies' runs and figures into docs/
	$(call report,$(STUDIES))
	mkdir -p docs/results
	cp $(STUDIES)/runs.csv $(STUDIES)/affine/robustness.csv docs/results
	cp $(STUDIES)/affine/robustness.png $(STUDIES)/multimnist/routing3/figures/separation.png docs/images
