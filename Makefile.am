AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) $(LIBRARIES_CFLAGS) $(CURL_CFLAGS)
AM_CFLAGS = -std=gnu11 $(WARNINGS) $(BUILD_CFLAGS)
AM_LDFLAGS = $(BUILD_LDFLAGS)
ARFLAGS = cr
AR_FLAGS = cr

WARNINGS = -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wvla -Wundef \
	-Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wno-missing-field-initializers

bin_PROGRAMS = eclusa
eclusa_LDADD = libeclusa.a $(LIBRARIES_LIBS)
eclusa_SOURCES = \
	cli/alert.c cli/alert.h \
	cli/announce.c cli/announce.h \
	cli/answer.c cli/answer.h \
	cli/application.c \
	cli/approval.c \
	cli/ca.c cli/ca.h \
	cli/ca_replace.c \
	cli/ca_status.c \
	cli/clerk.c \
	cli/command.h \
	cli/completion.c cli/completion.h \
	cli/connect.c \
	cli/declared.c cli/declared.h \
	cli/diff_markdown.c \
	cli/diff_print.h \
	cli/diff_text.c \
	cli/diff_words.c \
	cli/doctor.c cli/doctor.h \
	cli/doctor_leaks.c \
	cli/doctor_proxy.c \
	cli/dotenv.c cli/dotenv.h \
	cli/env.c \
	cli/environment.c cli/environment.h \
	cli/figure.c cli/figure.h \
	cli/firewall.c cli/firewall.h \
	cli/firewall_bridge.c \
	cli/firewall_docker.c \
	cli/firewall_nftables.c \
	cli/firewall_plan.c \
	cli/git_source.c cli/git_source.h \
	cli/log.c cli/log.h \
	cli/log_check.c cli/log_check.h \
	cli/log_policy.c \
	cli/log_print.c \
	cli/log_summary.c \
	cli/log_verify.c \
	cli/main.c \
	cli/manual.c cli/manual.h \
	cli/options.c cli/options.h \
	cli/order.c cli/order.h \
	cli/output.c cli/output.h \
	cli/passphrase.c cli/passphrase.h \
	cli/policy.c cli/policy.h \
	cli/policy_check.c \
	cli/policy_diff.c \
	cli/policy_edit.c \
	cli/policy_file.c cli/policy_file.h \
	cli/policy_import.c \
	cli/policy_init.c \
	cli/policy_learn.c \
	cli/policy_lint.c \
	cli/policy_ls.c \
	cli/policy_test.c \
	cli/prompt.c cli/prompt.h \
	cli/proxy_client.c cli/proxy_client.h \
	cli/record.c cli/record.h \
	cli/registrar.c cli/registrar.h \
	cli/reload.c \
	cli/run.c cli/run.h \
	cli/run_environment.c \
	cli/run_explain.c \
	cli/run_git.c \
	cli/sandbox.c \
	cli/sarif.c cli/sarif.h \
	cli/screen.c cli/screen.h \
	cli/secret.c \
	cli/secret_import.c \
	cli/secret_ls.c \
	cli/secret_rekey.c \
	cli/secret_request.c cli/secret_request.h \
	cli/secret_source.c cli/secret_source.h \
	cli/serve.c cli/serve.h \
	cli/shelf.c cli/shelf.h \
	cli/status.c \
	cli/survey.c cli/survey.h \
	cli/system_service.c cli/system_service.h \
	cli/top.c cli/top.h \
	cli/top_deed.c \
	cli/top_dialog.c \
	cli/top_draw.c \
	cli/top_gather.c cli/top_gather.h \
	cli/top_keys.c \
	cli/top_model.c cli/top_model.h \
	cli/top_rows.c \
	cli/top_view.c cli/top_view.h \
	cli/user.c cli/user.h \
	cli/viewpoint.c cli/viewpoint.h

noinst_LIBRARIES = libeclusa.a
nodist_libeclusa_a_SOURCES = preset_texts.c
libeclusa_a_SOURCES = \
	common/address.c common/address.h \
	common/alert_kind.c common/alert_kind.h \
	common/base.c common/base.h \
	common/buffer.c common/buffer.h \
	common/clock.c common/clock.h \
	common/error.c common/error.h \
	common/file.c common/file.h \
	common/grant.c common/grant.h \
	common/guess.c common/guess.h \
	common/head.c common/head.h \
	common/home.h \
	common/host.c common/host.h \
	common/json.c common/json.h \
	common/json_line.c common/json_line.h \
	common/limits.c common/limits.h \
	common/locked.c common/locked.h \
	common/log_files.c common/log_files.h \
	common/log_reader.c common/log_reader.h \
	common/pattern.c common/pattern.h \
	common/reason.c common/reason.h \
	common/scan.c common/scan.h \
	common/slice.c common/slice.h \
	common/table.c common/table.h \
	common/text.c common/text.h \
	common/url.c common/url.h \
	common/wire.c common/wire.h \
	policy/address_class.c policy/address_class.h \
	policy/decide.c policy/decide.h \
	policy/edit.c policy/edit.h \
	policy/explain.c policy/explain.h \
	policy/fingerprint.c policy/fingerprint.h \
	policy/geo.c policy/geo.h \
	policy/geo_db.c policy/geo_db.h \
	policy/hint.c policy/hint.h \
	policy/image.c policy/image.h \
	policy/index.c policy/index.h \
	policy/inquiry.c policy/inquiry.h \
	policy/item.c policy/item.h \
	policy/kept.c policy/kept.h \
	policy/limits_node.c policy/limits_node.h \
	policy/load.c \
	policy/method.c policy/method.h \
	policy/node.c \
	policy/path.c policy/path.h \
	policy/pause.c policy/pause.h \
	policy/policy.h \
	policy/preset.c policy/preset.h \
	policy/question.c \
	policy/remedy.c \
	policy/revision.c policy/revision.h \
	policy/rule.c policy/rule.h \
	policy/test.c policy/test.h \
	policy/yaml.c policy/yaml.h \
	policy/review/alphabet.c policy/review/alphabet.h \
	policy/review/change.c policy/review/change.h \
	policy/review/concern.c policy/review/concern.h \
	policy/review/diff.c policy/review/diff.h \
	policy/review/diff_settings.c \
	policy/review/effort.h \
	policy/review/gain.c \
	policy/review/learn.c policy/review/learn.h \
	policy/review/learn_lesson.h \
	policy/review/learn_paths.c policy/review/learn_paths.h \
	policy/review/learn_rules.c \
	policy/review/learn_text.c \
	policy/review/lint.c policy/review/lint.h \
	policy/review/names.c policy/review/names.h \
	policy/review/numbering.c policy/review/numbering.h \
	policy/review/pair.c policy/review/pair.h \
	policy/review/places.c policy/review/places.h \
	policy/review/replay.c policy/review/replay.h \
	policy/review/risk.c policy/review/risk.h \
	policy/review/shadow.c policy/review/shadow.h \
	policy/review/spellings.c policy/review/spellings.h \
	policy/review/spots.c policy/review/spots.h \
	policy/review/summary.c \
	policy/review/sweep.c policy/review/sweep.h \
	policy/review/sweep_request.c \
	policy/review/sweep_state.h \
	policy/review/traffic.c policy/review/traffic.h \
	policy/review/trie.c policy/review/trie.h \
	policy/import/credentials.c \
	policy/import/fields.c \
	policy/import/hosts.c \
	policy/import/import.c policy/import/import.h \
	policy/import/importer.c policy/import/importer.h \
	policy/import/iron.c \
	policy/import/kit.c \
	policy/import/lines.c \
	policy/import/list.c \
	policy/import/overlap.c \
	policy/import/requests.c \
	policy/import/sbx.c \
	policy/import/smokescreen.c \
	policy/import/squid.c \
	policy/import/srt.c \
	policy/import/tunnels.c \
	policy/import/write.c \
	secrets/aws_keys.c secrets/aws_keys.h \
	secrets/change.c secrets/change.h \
	secrets/fetch.c secrets/fetch.h \
	secrets/fetch_local.c \
	secrets/form.c secrets/form.h \
	secrets/guards.c secrets/guards.h \
	secrets/inject.c secrets/inject.h \
	secrets/jwt.c secrets/jwt.h \
	secrets/key_command.c secrets/key_command.h \
	secrets/key_file.c secrets/key_file.h \
	secrets/keyring.c secrets/keyring.h \
	secrets/lookalike.c secrets/lookalike.h \
	secrets/mask.c secrets/mask.h \
	secrets/master_key.c secrets/master_key.h \
	secrets/proxy_password.c secrets/proxy_password.h \
	secrets/renew.c secrets/renew.h \
	secrets/seal.c secrets/seal.h \
	secrets/secret.c secrets/secret.h \
	secrets/service.c secrets/service.h \
	secrets/sigv4.c secrets/sigv4.h \
	secrets/source.c secrets/source.h \
	secrets/store.c secrets/store.h \
	secrets/supplier.c secrets/supplier.h \
	secrets/value.c secrets/value.h \
	certs/ca.c certs/ca.h \
	certs/ca_file.c certs/ca_file.h \
	certs/certificate.c certs/certificate.h \
	certs/describe.c certs/describe.h \
	certs/import.c certs/import.h \
	certs/issuer.c certs/issuer.h \
	certs/keystore.c certs/keystore.h \
	certs/leaf_cache.c certs/leaf_cache.h \
	certs/openssl.h \
	certs/roots.c certs/roots.h \
	certs/vet.c certs/vet.h \
	certs/wiping.c certs/wiping.h \
	sandbox/account.c sandbox/account.h \
	sandbox/registry.c sandbox/registry.h \
	sandbox/sandbox.c sandbox/sandbox.h \
	sandbox/usage.c sandbox/usage.h \
	proxy/net/channel.c proxy/net/channel.h \
	proxy/net/connection.c proxy/net/connection.h \
	proxy/net/dial.c proxy/net/dial.h \
	proxy/net/dns.c proxy/net/dns.h \
	proxy/net/dns_message.c proxy/net/dns_message.h \
	proxy/net/hello.c proxy/net/hello.h \
	proxy/net/loop.c proxy/net/loop.h \
	proxy/net/parent.c proxy/net/parent.h \
	proxy/net/resolver.c proxy/net/resolver.h \
	proxy/net/slots.c proxy/net/slots.h \
	proxy/net/socket.c proxy/net/socket.h \
	proxy/net/socks.c proxy/net/socks.h \
	proxy/net/splice.c proxy/net/splice.h \
	proxy/net/tls.c proxy/net/tls.h \
	proxy/net/turnstile.c proxy/net/turnstile.h \
	proxy/http/chunked.c proxy/http/chunked.h \
	proxy/http/format.c proxy/http/format.h \
	proxy/http/http1.c proxy/http/http1.h \
	proxy/http/http2.c proxy/http/http2.h \
	proxy/http/http2_head.c proxy/http/http2_head.h \
	proxy/http/http2_state.h \
	proxy/http/http2_stream.c \
	proxy/http/inflate.c proxy/http/inflate.h \
	proxy/http/messages.c proxy/http/messages.h \
	proxy/http/parse.c proxy/http/parse.h \
	proxy/http/stream.c proxy/http/stream.h \
	proxy/http/validate.c proxy/http/validate.h \
	proxy/worker/acceptor.c proxy/worker/acceptor.h \
	proxy/worker/approval.c proxy/worker/approval.h \
	proxy/worker/arrival.c \
	proxy/worker/caller.c proxy/worker/caller.h \
	proxy/worker/client.c proxy/worker/client.h \
	proxy/worker/client_state.h \
	proxy/worker/confine.c proxy/worker/confine.h \
	proxy/worker/crossing.c proxy/worker/crossing.h \
	proxy/worker/doorway.c proxy/worker/doorway.h \
	proxy/worker/exchange.c proxy/worker/exchange.h \
	proxy/worker/exchange_state.h \
	proxy/worker/forward.c proxy/worker/forward.h \
	proxy/worker/heap.c proxy/worker/heap.h \
	proxy/worker/held_body.c proxy/worker/held_body.h \
	proxy/worker/identity.c proxy/worker/identity.h \
	proxy/worker/incident.c proxy/worker/incident.h \
	proxy/worker/leaves.c proxy/worker/leaves.h \
	proxy/worker/masking.c proxy/worker/masking.h \
	proxy/worker/monitor.c proxy/worker/monitor.h \
	proxy/worker/nameserver.c proxy/worker/nameserver.h \
	proxy/worker/outcome.c \
	proxy/worker/petition.c proxy/worker/petition.h \
	proxy/worker/protocol.h \
	proxy/worker/record.c proxy/worker/record.h \
	proxy/worker/refusal.c proxy/worker/refusal.h \
	proxy/worker/relay.c proxy/worker/relay.h \
	proxy/worker/revoke.c \
	proxy/worker/scout.c proxy/worker/scout.h \
	proxy/worker/stand_in.c proxy/worker/stand_in.h \
	proxy/worker/system_calls.c proxy/worker/system_calls.h \
	proxy/worker/tenant.c proxy/worker/tenant.h \
	proxy/worker/totals.h \
	proxy/worker/upstream.c proxy/worker/upstream.h \
	proxy/worker/witness.c proxy/worker/witness.h \
	proxy/worker/worker.c proxy/worker/worker.h \
	proxy/keeper/admin.c \
	proxy/keeper/admin_call.h \
	proxy/keeper/admin_routes.c \
	proxy/keeper/alert_settings.c proxy/keeper/alert_settings.h \
	proxy/keeper/alerts.c \
	proxy/keeper/approval_routes.c \
	proxy/keeper/approvals.c proxy/keeper/approvals.h \
	proxy/keeper/archive.c proxy/keeper/archive.h \
	proxy/keeper/audit_chain.c proxy/keeper/audit_chain.h \
	proxy/keeper/audit_log.c proxy/keeper/audit_log.h \
	proxy/keeper/audit_rotation.c proxy/keeper/audit_rotation.h \
	proxy/keeper/audit_tail.c proxy/keeper/audit_tail.h \
	proxy/keeper/auditor.c \
	proxy/keeper/child.c proxy/keeper/child.h \
	proxy/keeper/clerk_protocol.h \
	proxy/keeper/confinement.c \
	proxy/keeper/courier.c \
	proxy/keeper/crew.c \
	proxy/keeper/doorbell.c \
	proxy/keeper/errands.c \
	proxy/keeper/feed.c \
	proxy/keeper/geography.c \
	proxy/keeper/health.c \
	proxy/keeper/hearing.c proxy/keeper/hearing.h \
	proxy/keeper/home.c proxy/keeper/home.h \
	proxy/keeper/incidents.c \
	proxy/keeper/instance.c proxy/keeper/instance.h \
	proxy/keeper/keeper.c proxy/keeper/keeper.h \
	proxy/keeper/ledger.c \
	proxy/keeper/listener.c proxy/keeper/listener.h \
	proxy/keeper/manager.c proxy/keeper/manager.h \
	proxy/keeper/messenger.c \
	proxy/keeper/metrics.c \
	proxy/keeper/network.c \
	proxy/keeper/outbox.c proxy/keeper/outbox.h \
	proxy/keeper/pauses.c \
	proxy/keeper/record_check.c proxy/keeper/record_check.h \
	proxy/keeper/reload.c \
	proxy/keeper/residents.c \
	proxy/keeper/roster.c \
	proxy/keeper/rules.c \
	proxy/keeper/signer.c \
	proxy/keeper/sources.c \
	proxy/keeper/spawn.c \
	proxy/keeper/state.h \
	proxy/keeper/status.c \
	proxy/keeper/summary.c \
	proxy/keeper/trust.c \
	proxy/keeper/upstream_proxy.c \
	proxy/keeper/watcher.c \
	proxy/keeper/watchpost.c \
	cell/bubblewrap.c cell/bubblewrap.h \
	cell/filter.c cell/filter.h \
	cell/git_config.c cell/git_config.h \
	cell/init.c cell/init.h \
	cell/job.c cell/job.h \
	cell/mounts.c cell/mounts.h \
	cell/network.c cell/network.h \
	cell/note.c cell/note.h \
	cell/own_files.c \
	cell/plan.c cell/plan.h \
	cell/program.c cell/program.h \
	cell/repository.c \
	cell/survey.c \
	cell/tools.c \
	cell/trail.c cell/trail.h \
	cell/view.c cell/view.h \
	cell/warden.c cell/warden.h

PRESETS = \
	policy/presets/anthropic@1.yaml \
	policy/presets/balanced@1.yaml \
	policy/presets/github-write@1.yaml \
	policy/presets/github@1.yaml \
	policy/presets/gitlab-write@1.yaml \
	policy/presets/gitlab@1.yaml \
	policy/presets/google@1.yaml \
	policy/presets/huggingface@1.yaml \
	policy/presets/locked-down@1.yaml \
	policy/presets/npm@1.yaml \
	policy/presets/open@1.yaml \
	policy/presets/openai@1.yaml \
	policy/presets/openrouter@1.yaml \
	policy/presets/stripe@1.yaml

preset_texts.c: $(PRESETS) scripts/embed-presets
	$(AM_V_GEN)(cd $(srcdir) && scripts/embed-presets $(PRESETS)) >$@.new && mv $@.new $@

dist_pkgdata_DATA = docs/policy.schema.json

# Tests. cmocka is looked for only now, so that it can be installed after configuring.

check_PROGRAMS = tests/unit/run
tests_unit_run_LDADD = libeclusa.a $(LIBRARIES_LIBS) -lcmocka
tests_unit_run_SOURCES = \
	tests/unit/account.c \
	tests/unit/address_class.c \
	tests/unit/alerts.c \
	tests/unit/audit_log.c \
	tests/unit/buffer.c \
	tests/unit/chunked.c \
	tests/unit/clock.c \
	tests/unit/confine.c \
	tests/unit/decision.c \
	tests/unit/diff.c \
	tests/unit/dns_message.c \
	tests/unit/geo.c \
	tests/unit/head.c \
	tests/unit/hearing.c \
	tests/unit/hello.c \
	tests/unit/host.c \
	tests/unit/injection.c \
	tests/unit/leaf.c \
	tests/unit/limits.c \
	tests/unit/locked.c \
	tests/unit/lookalike.c \
	tests/unit/main.c \
	tests/unit/mask.c \
	tests/unit/outcomes.c tests/unit/outcomes.h \
	tests/unit/path.c \
	tests/unit/pattern.c \
	tests/unit/petition.c \
	tests/unit/replay.c \
	tests/unit/socks.c \
	tests/unit/stand_in.c \
	tests/unit/table.c \
	tests/unit/text.c \
	tests/unit/unit.c tests/unit/unit.h
tests_unit_run_SOURCES += tests/fuzz/support/lone_keeper.c tests/fuzz/support/scratch.c

check-local: eclusa tests/unit/run
	tests/unit/run
	ECLUSA=$(abs_builddir)/eclusa PYTHON=$(PYTHON) $(srcdir)/tests/e2e/run $(PYTEST_FLAGS)

.PHONY: check-clients
check-clients: eclusa
	$(srcdir)/scripts/deps test all-clients
	$(srcdir)/scripts/install-sdks
	ECLUSA=$(abs_builddir)/eclusa PYTHON=$(PYTHON) $(srcdir)/tests/clients/run $(PYTEST_FLAGS)

.PHONY: coverage
coverage:
	PYTHON=$(PYTHON) $(srcdir)/tests/coverage/run
.PHONY: soak
soak: eclusa
	$(srcdir)/scripts/deps test
	ECLUSA=$(abs_builddir)/eclusa PYTHON=$(PYTHON) $(srcdir)/tests/soak/run $(SOAK_FLAGS)

# The benchmark.

EXTRA_PROGRAMS = bench/load bench/relay
bench_relay_LDADD = $(LIBRARIES_LIBS)
bench_relay_SOURCES = bench/relay.c
bench_load_LDADD = $(LIBRARIES_LIBS)
bench_load_SOURCES = \
	bench/load.c bench/load.h \
	bench/load_commands.c \
	bench/load_http1.c \
	bench/load_http2.c \
	bench/load_transport.c

.PHONY: bench bench-sandboxes bench-review bench-limits
bench: eclusa bench/load bench/relay
	$(srcdir)/scripts/deps bench
	$(PYTHON) -B $(srcdir)/bench/run.py --eclusa ./eclusa --load bench/load --relay bench/relay \
		--chart bench/chart.svg $(BENCH_FLAGS)

bench-sandboxes: eclusa
	$(srcdir)/scripts/deps bench srt
	srt=$$($(srcdir)/scripts/install-srt) && PATH=$$PATH:$$srt \
		$(PYTHON) -B $(srcdir)/bench/sandboxes.py --eclusa ./eclusa $(BENCH_FLAGS)

bench-review: eclusa
	$(PYTHON) -B $(srcdir)/bench/review.py --eclusa ./eclusa $(BENCH_FLAGS)

bench-limits: eclusa bench/load
	$(srcdir)/scripts/deps bench
	$(PYTHON) -B $(srcdir)/bench/limits.py --eclusa ./eclusa --load bench/load $(BENCH_FLAGS)

CLEANFILES = preset_texts.c $(EXTRA_PROGRAMS) bench/chart.svg

# Not "bench" itself, which would name the target above.
EXTRA_DIST = $(PRESETS) README.md docs examples scripts tests/e2e tests/clients
EXTRA_DIST += deploy tests/fuzz
EXTRA_DIST += tests/fixtures
EXTRA_DIST += tests/soak
EXTRA_DIST += bench/README.md bench/conf $(srcdir)/bench/*.py

include packaging/local.am
