#include "secrets/service.h"

#include "common/pattern.h"

const struct service services[] = {
    {
        .name = "anthropic",
        .hosts = {{"api.anthropic.com", NULL}},
        .header = "x-api-key: {}",
        .variables = "ANTHROPIC_API_KEY",
        .token_prefix = "sk-ant-api03-",
        .token_length = 108,
        .other_kind = {"sk-ant-oat01-", DEFAULT_HEADER, "CLAUDE_CODE_OAUTH_TOKEN"},
        .other_headers = {"X-Api-Key"},
    },
    {
        .name = "openai",
        .hosts = {{"api.openai.com", NULL}},
        .header = DEFAULT_HEADER,
        .variables = "OPENAI_API_KEY",
        .token_prefix = "sk-",
        .token_length = 51,
        .other_headers = {"Api-Key"},
    },
    {
        .name = "google",
        .hosts = {{"generativelanguage.googleapis.com", NULL}},
        .header = "x-goog-api-key: {}",
        .variables = "GEMINI_API_KEY,GOOGLE_API_KEY",
        .token_prefix = "AIza",
        .token_length = 39,
        .other_headers = {"X-Goog-Api-Key"},
        .query_keys = {"key", "$key", "access_token", "oauth_token"},
    },
    {
        .name = "github",
        .hosts = {{"api.github.com", NULL},
                  {"uploads.github.com", NULL},
                  {"raw.githubusercontent.com", NULL},
                  {"github.com", "x-access-token"},
                  {"codeload.github.com", "x-access-token"}},
        .header = DEFAULT_HEADER,
        .git_user = "x-access-token",
        .variables = "GH_TOKEN,GITHUB_TOKEN",
        .token_prefix = "ghu_",
        .token_length = 40,
        .other_headers = {"Cookie"},
        .query_keys = {"access_token"},
    },
    {
        .name = "gitlab",
        .hosts = {{"gitlab.com", NULL}},
        .header = "PRIVATE-TOKEN: {}",
        .git_user = "oauth2",
        .variables = "GITLAB_TOKEN",
        .token_prefix = "glpat-",
        .token_length = 26,
        .other_headers = {"Private-Token", "Job-Token", "Deploy-Token",
                          "X-Gitlab-Static-Object-Token", "Cookie"},
        .query_keys = {"private_token", "job_token", "access_token", "bearer_token", "token",
                       "feed_token", "rss_token"},
    },
    {
        .name = "npm",
        .hosts = {{"*.npmjs.org", NULL}},
        .header = DEFAULT_HEADER,
        .variables = "NPM_TOKEN",
        .token_prefix = "npm_",
        .token_length = 40,
    },
    {
        .name = "huggingface",
        .hosts = {{"huggingface.co", NULL}, {"router.huggingface.co", NULL}},
        .header = DEFAULT_HEADER,
        .git_user = "hf_user",
        .variables = "HF_TOKEN",
        .token_prefix = "hf_",
        .token_length = 37,
        .other_headers = {"Cookie"},
    },
    {
        .name = "openrouter",
        .hosts = {{"openrouter.ai", NULL}},
        .header = DEFAULT_HEADER,
        .variables = "OPENROUTER_API_KEY",
        .token_prefix = "sk-or-v1-",
        .token_length = 73,
        .other_headers = {"X-Api-Key", "Cookie"},
    },
    {
        .name = "stripe",
        .hosts = {{"api.stripe.com", NULL}, {"files.stripe.com", NULL}},
        .header = DEFAULT_HEADER,
        .variables = "STRIPE_API_KEY,STRIPE_SECRET_KEY",
        .token_prefix = "sk_test_",
        .token_length = 48,
        .query_keys = {"key"},
    },
    {
        .name = "pypi",
        .hosts = {{"upload.pypi.org", NULL}},
        .basic_user = "__token__",
        .variables = "UV_PUBLISH_TOKEN,TWINE_PASSWORD",
        .token_prefix = "pypi-",
        .token_length = 90,
    },
    {
        .name = "crates",
        .hosts = {{"crates.io", NULL}},
        .header = "Authorization: {}",
        .variables = "CARGO_REGISTRY_TOKEN",
        .token_prefix = "cio",
        .token_length = 35,
        .other_headers = {"Cookie"},
    },
    {
        .name = "azure-openai",
        .header = "api-key: {}",
        .variables = "AZURE_OPENAI_API_KEY",
        .other_headers = {"Api-Key", "Ocp-Apim-Subscription-Key"},
        .query_keys = {"api-key", "subscription-key"},
    },
    {
        .name = "slack",
        .hosts = {{"slack.com", NULL}, {"www.slack.com", NULL}, {"files.slack.com", NULL}},
        .header = DEFAULT_HEADER,
        .variables = "SLACK_BOT_TOKEN",
        .token_prefix = "xoxb-",
        .token_length = 56,
        .other_kind = {"xapp-", DEFAULT_HEADER, "SLACK_APP_TOKEN"},
        .other_headers = {"Cookie"},
        .query_keys = {"token"},
    },
    {
        .name = "sentry",
        .hosts = {{"sentry.io", NULL}, {"us.sentry.io", NULL}, {"de.sentry.io", NULL}},
        .header = DEFAULT_HEADER,
        .variables = "SENTRY_AUTH_TOKEN",
        .token_prefix = "sntryu_",
        .token_length = 71,
        .other_headers = {"X-Sentry-Auth", "Cookie"},
        .query_keys = {"sentry_key"},
    },
    {
        .name = "docker",
        .hosts = {{"auth.docker.io", NULL}},
        .variables = "DOCKERHUB_TOKEN",
        .token_prefix = "dckr_pat_",
        .token_length = 36,
    },
    {
        .name = "ghcr",
        .hosts = {{"ghcr.io", NULL}},
        .basic_user = "x-access-token",
        .variables = "CR_PAT",
        .token_prefix = "ghp_",
        .token_length = 40,
    },
    {
        .name = AWS_SERVICE,
        .hosts = {{"**.amazonaws.com", NULL}, {"**.api.aws", NULL}},
        .signs = true,
        .variables = "AWS_ACCESS_KEY_ID,AWS_SECRET_ACCESS_KEY",
        .token_prefix = "AKIA",
        .token_length = 20,
        .other_headers = {"X-Amz-Security-Token", "X-Amz-S3session-Token"},
        .query_keys = {"X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires",
                       "X-Amz-SignedHeaders", "X-Amz-Signature", "X-Amz-Security-Token",
                       "X-Amz-S3session-Token", "AWSAccessKeyId", "Signature"},
    },
    {
        .name = "bedrock",
        .header = DEFAULT_HEADER,
        .variables = "AWS_BEARER_TOKEN_BEDROCK",
        .token_prefix = "ABSK",
        .token_length = 132,
    },
};

const size_t service_count = COUNT_OF(services);

const struct service *service_named(struct slice name)
{
    for (size_t i = 0; name.length && i < service_count; i++)
        if (slice_is(name, services[i].name))
            return &services[i];
    return NULL;
}

static const struct service *search_hosts(const struct host *host)
{
    for (size_t i = 0; i < service_count; i++)
        for (const struct service_host *at = services[i].hosts; at->pattern; at++)
            if (host_pattern_matches(slice_of(at->pattern), host))
                return &services[i];
    return NULL;
}

/* Every request with a secret asks, and mostly of the same host as the one before. */
const struct service *service_at(const struct host *host)
{
    static struct host asked;
    static const struct service *answer;
    if (!host_equal(host, &asked)) {
        asked = *host;
        answer = search_hosts(host);
    }
    return answer;
}
