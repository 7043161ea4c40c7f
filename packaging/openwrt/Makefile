# Builds the server from the source tree that UNSPOOL_SOURCE names.
include $(TOPDIR)/rules.mk

PKG_NAME:=unspool
PKG_VERSION:=0.1.0
PKG_RELEASE:=1
PKG_LICENSE:=MIT
PKG_LICENSE_FILES:=LICENSE
PKG_BUILD_PARALLEL:=1
PKG_INSTALL:=1

UNSPOOL_SOURCE?=$(TOPDIR)/../unspool

include $(INCLUDE_DIR)/package.mk

define Package/unspool-server
  SECTION:=devel
  CATEGORY:=Development
  TITLE:=Debug server for gdb and lldb
  DEPENDS:=@(i386||x86_64||arm||aarch64||riscv64||powerpc||powerpc64||mips||mipsel||mips64||mips64el)
endef

CONFIGURE_ARGS += --server-only --without-libelf --disable-option-checking

define Build/Prepare
	mkdir -p $(PKG_BUILD_DIR)
	$(TAR) -C $(UNSPOOL_SOURCE) --exclude=./build --exclude=./.git -cf - . | $(TAR) -C $(PKG_BUILD_DIR) -xf -
endef

define Package/unspool-server/install
	$(INSTALL_DIR) $(1)/usr/bin
	$(INSTALL_BIN) $(PKG_INSTALL_DIR)/usr/bin/unspool-server $(1)/usr/bin/
endef

$(eval $(call BuildPackage,unspool-server))
