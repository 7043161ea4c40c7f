# Installing, and the source tarball. The paths are quoted and never taken apart, so they may hold spaces.
.PHONY: install install-strip uninstall dist check-debian

exec_prefix ?= $(prefix)
bindir ?= $(exec_prefix)/bin
libdir ?= $(exec_prefix)/lib
includedir ?= $(prefix)/include
datarootdir ?= $(prefix)/share
datadir ?= $(datarootdir)
mandir ?= $(datarootdir)/man
INSTALL ?= install
STRIP ?= $(OBJCOPY:%objcopy=%strip)

from_source = $(sort $(wildcard $(addprefix $(SOURCE)/,$1)))

# Everything that is installed, as calls of $1 with a mode, some files and their directory.
define for_each_installed
$(call $1,755,$(BUILD)/bin/unspool-server,$(bindir))
$(call $1,644,$(call from_source,man/unspool-server.1),$(mandir)/man1)
$(if $(filter no,$(SERVER_ONLY)),$(call for_each_beyond_the_server,$1))
endef

define for_each_beyond_the_server
$(call $1,755,$(BUILD)/bin/unspool,$(bindir))
$(call $1,644,$(if $(filter no,$(INSTALLS_STATIC_LIBRARY)),,$(STATIC_LIBRARY)),$(libdir))
$(call $1,755,$(SHARED_LIBRARY:%=%.$(VERSION)) $(PRELOAD_LIBRARY),$(libdir))
$(call $1,link,$(SHARED_LIBRARY) $(SHARED_LIBRARY:%=%.$(ABI_VERSION)),$(libdir))
$(call $1,644,$(BUILD)/lib/unspool.pc,$(libdir)/pkgconfig)
$(call $1,644,$(SOURCE)/include/unspool.h,$(includedir))
$(call $1,644,$(call from_source,include/unspool/*.h),$(includedir)/unspool)
$(call $1,644,$(call from_source,scripts/*.py),$(datadir)/unspool)
$(call $1,644,$(call from_source,examples/*.c),$(datadir)/unspool/examples)
$(call $1,644,$(COMPLETIONS),$(datadir)/bash-completion/completions)
$(call $1,644,$(filter-out %/unspool-server.1,$(call from_source,man/*.1)),$(mandir)/man1)
endef

put = $(if $(strip $2),$(INSTALL) -d "$(DESTDIR)$3" && $(if $(filter link,$1),cp -Pf,$(INSTALL) -m $1) $2 "$(DESTDIR)$3")
strip_binaries = $(if $(filter 755,$1),$(if $2,$(STRIP) --strip-unneeded $(foreach file,$(notdir $2),"$(DESTDIR)$3/$(file)")))
take_away = $(if $(strip $2),rm -f $(foreach file,$(notdir $2),"$(DESTDIR)$3/$(file)"))

COMPLETIONS := $(patsubst $(SOURCE)/scripts/%.bash,$(BUILD)/completions/%,$(call from_source,scripts/*.bash))

$(BUILD)/completions/%: $(SOURCE)/scripts/%.bash
	$(call show,COPY) cp $< $@

# It is written each time, because the directories can be given to make itself.
.PHONY: $(BUILD)/lib/unspool.pc
$(BUILD)/lib/unspool.pc:
	$(call show,WRITE) rm -f $@; \
	printf '%s\n' "prefix=$(prefix)" "libdir=$(libdir)" "includedir=$(includedir)" | sed 's/ /\\ /g' >$@ && \
	printf '%s\n' '' 'Name: unspool' 'Description: Backtraces from tables, by emulation and by frame pointers' \
		'Version: $(VERSION)' 'Cflags: -I$${includedir}' \
		'Libs: -L$${libdir} -lunspool$(if $(SHARED_LIBRARY),, $(PRIVATE_LIBS))' 'Libs.private: $(PRIVATE_LIBS)' >>$@

install: all $(COMPLETIONS) $(BUILD)/lib/unspool.pc
	$(call for_each_installed,put)

install-strip: install
	$(call for_each_installed,strip_binaries)

uninstall:
	$(call for_each_installed,take_away)
	@for folder in "$(DESTDIR)$(includedir)/unspool" "$(DESTDIR)$(datadir)/unspool/examples" "$(DESTDIR)$(datadir)/unspool"; do \
		[ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder"; done

DIST_NAME := unspool-$(VERSION)
# Everything at the top of the source but what is built there, in place or in a folder of its own.
BUILD_FOLDERS = build $(patsubst $(SOURCE)/%/build/config.mk,%,$(call from_source,*/build/config.mk))
DIST_CONTENTS = $(filter-out $(BUILD_FOLDERS),$(patsubst $(SOURCE)/%,%,$(call from_source,* .ci .clang-* .gitignore)))

dist:
	tar -C $(SOURCE) --sort=name --owner=0 --group=0 --numeric-owner --exclude=__pycache__ \
		--transform='s,^,$(DIST_NAME)/,S' -czf $(BUILD)/$(DIST_NAME).tar.gz $(DIST_CONTENTS)

# Builds the Debian packages from the tarball, in $(BUILD)/debian/.
check-debian: dist
	rm -rf $(BUILD)/debian && mkdir $(BUILD)/debian && tar -C $(BUILD)/debian -xzf $(BUILD)/$(DIST_NAME).tar.gz
	cd $(BUILD)/debian/$(DIST_NAME) && env -u MAKEFLAGS -u MAKELEVEL dpkg-buildpackage --no-sign
	lintian --fail-on error,warning $(BUILD)/debian/*.changes
