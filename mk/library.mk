# libunspool, shared and static. Either way only the names that start with unspool_ can be seen from outside.
SONAME := libunspool.so.$(ABI_VERSION)
STATIC_LIBRARY := $(BUILD)/lib/libunspool.a
SHARED_LIBRARY := $(if $(filter no,$(SHARED)),,$(BUILD)/lib/libunspool.so)
PRELOAD_LIBRARY := $(SHARED_LIBRARY:%.so=%-crash.so)
PRIVATE_LIBS := $(strip $(filter-out -I%,$(LIBRARY_LIBS)) -pthread)

# With -flto, gcc would join the objects into more intermediate code, whose symbols cannot be renamed.
JOIN_FLAGS = $(if $(filter -flto%,$(CFLAGS)),$(if $(findstring clang,$(CC)),,-flinker-output=nolto-rel))

# Hidden symbols are still global in an archive, where they could clash with a program's own. So the objects are joined
# into one, in which they are renamed. Making them local instead would change what MIPS's relocations mean.
$(BUILD)/obj/libunspool.o: $(LIBRARY_OBJECTS)
	$(call show,JOIN) $(CC) $(CFLAGS) $(JOIN_FLAGS) -r -nostdlib -Wl,--force-group-allocation $^ -o $@
	@readelf -sW $@ | awk '$$5 != "LOCAL" && $$6 == "HIDDEN" && !/ UND / { print $$NF, "unspool__" $$NF }' >$@.names
	@$(OBJCOPY) --redefine-syms=$@.names $@

$(STATIC_LIBRARY): $(BUILD)/obj/libunspool.o
	$(call show,AR) rm -f $@; $(AR) qcs $@ $^

# Binding at load time keeps the dynamic linker out of signal handlers.
$(BUILD)/lib/libunspool.so.$(VERSION): $(LIBRARY_OBJECTS)
	$(call show,LINK) $(LINK) -shared -Wl,-soname,$(SONAME),-z,now,-Bsymbolic-functions,--exclude-libs,ALL $^ $(PRIVATE_LIBS) -o $@

$(BUILD)/lib/libunspool.so: $(BUILD)/lib/libunspool.so.$(VERSION)
	$(call show,LN) ln -sf $(<F) $(@D)/$(SONAME) && ln -sf $(SONAME) $@

$(PRELOAD_LIBRARY): $(call objects_in,preload) $(SHARED_LIBRARY)
	$(call show,LINK) $(LINK) -shared -Wl,-z,now,-rpath,'$$ORIGIN' $(filter %.o,$^) -L$(@D) -lunspool -ldl -pthread -o $@

ifeq ($(SERVER_ONLY),no)
all: $(STATIC_LIBRARY) $(SHARED_LIBRARY) $(PRELOAD_LIBRARY)
endif
