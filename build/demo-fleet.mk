.PHONY: demo-fleet

demo-fleet: $(AGENT) bin/demo ## Start a hub and two managed clusters, and enforce a policy on one of them
	@$(call with-testenv,$(AGENT)) bin/demo -fleet
