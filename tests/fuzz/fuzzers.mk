# Makes fuzzers/TARGET from each tests/fuzz/TARGET.c. scripts/fuzz has GNU make read this after the
# Makefile. A target is linked with what it uses of support/, of cli/ and of the library, and with
# any flags that a line "/* Link with: FLAGS */" in its source gives.

fuzz_dir = $(srcdir)/tests/fuzz
fuzz_support = $(patsubst $(fuzz_dir)/%.c,fuzzers/%.o,$(wildcard $(fuzz_dir)/support/*.c))
fuzz_cli_users = $(basename $(notdir $(shell grep -l 'include "cli/' $(fuzz_dir)/*.c)))

.PHONY: fuzzers
fuzzers: $(TARGETS:%=fuzzers/%)

$(TARGETS:%=fuzzers/%): fuzzers/%: fuzzers/%.o fuzzers/support.a libeclusa.a
	$(AM_V_CCLD)$(LINK) -fsanitize=fuzzer $< -Wl,--start-group $(filter %.a,$^) -Wl,--end-group \
		$(shell sed -n 's|^/\* Link with: \(.*\) \*/$$|\1|p' $(fuzz_dir)/$*.c) $(LIBRARIES_LIBS)

fuzzers/%.o: $(fuzz_dir)/%.c
	@mkdir -p $(@D)
	$(AM_V_CC)$(COMPILE) -MMD -MP -c -o $@ $<

$(fuzz_cli_users:%=fuzzers/%): fuzzers/cli.a
fuzzers/cli.a: $(filter-out cli/main.o,$(eclusa_OBJECTS))
fuzzers/support.a: $(fuzz_support)
fuzzers/%.a:
	@mkdir -p $(@D)
	$(AM_V_AR)rm -f $@ && $(AR) crs $@ $^

# llhttp comes as source, where Debian puts it. Its own faults are not what we look for.
llhttp_flags = -isystem /usr/share/include/llhttp -DLLHTTP_STRICT_MODE=1
llhttp_objects = $(patsubst /usr/share/%.c,fuzzers/%.o,$(wildcard /usr/share/llhttp/*.c))
fuzzers/support.a: $(llhttp_objects)
fuzzers/support/second_opinion.o: $(llhttp_objects)
fuzzers/support/second_opinion.o: CPPFLAGS += $(llhttp_flags)
fuzzers/llhttp/%.o: /usr/share/llhttp/%.c
	@mkdir -p $(@D)
	$(AM_V_CC)$(CC) $(CFLAGS) $(llhttp_flags) -w -c -o $@ $<

-include $(wildcard fuzzers/*.d fuzzers/support/*.d)
