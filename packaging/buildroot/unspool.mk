# Builds the server from the source tree that UNSPOOL_SITE names.
UNSPOOL_VERSION = 0.1.0
UNSPOOL_SITE ?= $(TOPDIR)/../unspool
UNSPOOL_SITE_METHOD = local
UNSPOOL_OVERRIDE_SRCDIR_RSYNC_EXCLUSIONS = --exclude /build
UNSPOOL_LICENSE = MIT
UNSPOOL_LICENSE_FILES = LICENSE
UNSPOOL_CONF_OPTS = --server-only --disable-option-checking

ifeq ($(BR2_PACKAGE_ELFUTILS),y)
UNSPOOL_DEPENDENCIES += elfutils
else
UNSPOOL_CONF_OPTS += --without-libelf
endif

$(eval $(autotools-package))
