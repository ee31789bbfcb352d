/* The names of what a home holds. docs/files.md describes each. */
#pragma once

#define HOME_KEY_FILE "home.key"
#define STORE_FILE "secrets.store"
#define CA_KEY_FILE "ca.key"
#define CA_CERTIFICATE_FILE "ca.pem"
#define CA_BUNDLE_FILE "ca-bundle.pem"
#define CA_JAVA_FILE "ca-bundle.jks"
#define POLICY_FILE "policy.yaml"
#define AUDIT_FILE "audit.jsonl"
#define BOOKMARK_FILE "audit.bookmark"
#define POLICIES_DIRECTORY "policies"
#define INSTANCES_DIRECTORY "instances"
#define SANDBOXES_DIRECTORY "sandboxes"
#define SOURCES_DIRECTORY "sources"
#define SOURCE_GUARDS_FILE "sources.paths"
#define PROJECTS_DIRECTORY "projects"

/* The system's service has these whatever the prefix, so that every copy of eclusa finds it. */
#define SERVICE_HOME "/var/lib/eclusa"
#define SERVICE_DIRECTORY "/etc/eclusa"
#define SERVICE_CONFIG_FILE SERVICE_DIRECTORY "/serve.yaml"
#define SERVICE_KEY_FILE SERVICE_DIRECTORY "/master.key"
