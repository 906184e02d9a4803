PREFIX ?= /usr/local
# Only root can refresh the loader's cache, and a staged tree is not in it.
LDCONFIG ?= $(if $(DESTDIR)$(filter-out 0,$(shell id -u)),true,/sbin/ldconfig)

INSTALLED := bin/statreport lib/libstat.so share/man/man1/statreport.1 \
  share/bash-completion/completions/statreport
INSTALLED_REPORTER := $(BUILD)/statreport
destination = '$(DESTDIR)$(PREFIX)/$(1)'

# install(1) replaces a file and never writes into it, so programs that have the old shim mapped run on.
install: all ## Install under PREFIX (/usr/local), staged in DESTDIR if that is set
	install -D -m 755 $(INSTALLED_REPORTER) $(call destination,bin/statreport)
	install -D -m 644 $(BUILD)/libstat.so $(call destination,lib/libstat.so)
	page=$$(scripts/packaging/man-page.sh $(BUILD)/statreport) && printf '%s\n' "$$page" | \
	  install -D -m 644 /dev/stdin $(call destination,share/man/man1/statreport.1)
	install -D -m 644 scripts/packaging/completion.bash $(call destination,share/bash-completion/completions/statreport)
	install -D -m 644 docs/statreport.schema.json $(call destination,share/libstat/statreport.schema.json)
	install -D -m 644 -t $(call destination,share/doc/libstat) $(wildcard docs/*)
	$(LDCONFIG)

uninstall: ## Undo an install with the same PREFIX and DESTDIR
	rm -f $(foreach file,$(INSTALLED),$(call destination,$(file)))
	rm -rf $(call destination,share/libstat) $(call destination,share/doc/libstat)
	$(LDCONFIG)

deb: all ## Build a Debian package in build/
	rm -rf $(BUILD)/deb $(BUILD)/libstat_*.deb
	$(MAKE) --silent --old-file=all install DESTDIR=$(BUILD)/deb/root PREFIX=/usr
	scripts/packaging/build-deb.sh $(BUILD)/deb $(BUILD)

# Static libraries do not name their own needs, so libdw's follow.
STATIC_LIBS = $(filter-out -lfmt,$(REPORTER_LIBS)) -llzma -lbz2
$(BUILD)/dist/static_support.o: scripts/packaging/static_support.cpp
	@mkdir -p $(@D)
	$(CXX) $(COMMON) $(CPPFLAGS) $(CXXFLAGS) -c $< -o $@

$(BUILD)/dist/statreport: $(BUILD)/statreport $(BUILD)/dist/static_support.o
	$(CXX) $(CXXFLAGS) $(LDFLAGS) -static -s -Wl,--wrap=dlopen $(REPORTER_OBJECTS) $(word 2,$^) $(STATIC_LIBS) -o $@

DIST_NAME = libstat-$(lastword $(shell $(BUILD)/statreport --version))-$(shell uname -m)
dist: all $(BUILD)/dist/statreport ## Build a tarball in build/ that runs wherever it is unpacked
	rm -rf $(BUILD)/dist/libstat-* $(BUILD)/libstat-*.tar.gz
	$(MAKE) --silent --old-file=all install DESTDIR=$(BUILD)/dist PREFIX=/$(DIST_NAME) \
	  INSTALLED_REPORTER=$(BUILD)/dist/statreport
	tar -C $(BUILD)/dist --owner=0 --group=0 --mode=go-w,a+rX -czf $(BUILD)/$(DIST_NAME).tar.gz $(DIST_NAME)

.PHONY: install uninstall deb dist
