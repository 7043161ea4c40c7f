# Speed and memory, side by side with peers. Each tests/bench/bench_NAME.py is one area; BENCH=NAME narrows a run.
.PHONY: bench

BENCH ?= $(patsubst $(SOURCE)/tests/bench/bench_%.py,%,$(sort $(wildcard $(SOURCE)/tests/bench/bench_*.py)))

bench: all
	cd $(SOURCE) && status=0 && for area in $(BENCH); do \
		UNSPOOL_BUILD="$$OLDPWD/$(BUILD)" PYTHONPATH=tests PYTHONDONTWRITEBYTECODE=1 \
			$(PYTHON) tests/bench/bench_$$area.py || status=1; \
	done && exit $$status
