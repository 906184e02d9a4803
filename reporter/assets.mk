# The page of `export --format html`: its sources become one file, which is linked into statreport.
DYGRAPHS ?= /usr/share/javascript/dygraphs/dygraph.min.js
PAGE_DIR := reporter/export/page
PAGE_PARTS := $(DYGRAPHS) $(wildcard $(PAGE_DIR)/*.css $(PAGE_DIR)/*.js)
PAGE := $(BUILD)/$(PAGE_DIR)/page
REPORTER_OBJECTS += $(PAGE).o

# A line "@NAME@" stands for the part of that name. A source map would be a file to fetch.
$(PAGE).html: $(PAGE_DIR)/page.html $(PAGE_PARTS)
	@mkdir -p $(@D)
	sed $(foreach part,$(PAGE_PARTS),-e '/^@$(notdir $(part))@$$/{r $(part)' -e 'd}') $< > $@
	sed -i 's|^//# sourceMappingURL=[A-Za-z.]*||' $@

$(PAGE).o: $(PAGE_DIR)/page.S $(PAGE).html
	$(CXX) -DPAGE='"$(PAGE).html"' -c $< -o $@
