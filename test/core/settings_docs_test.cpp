// Keeps the table in docs/configuration.md equal to the one in src/core/setting_table.c.
#include <array>

#include "support/sandbox.h"

namespace {

constexpr const char *kPage = PARTCCL_SOURCE_DIR "/docs/configuration.md";
constexpr const char *kHeading = "| Variable | Values | Default | Meaning |\n|---|---|---|---|\n";

std::string Code(const char *text) {
  return std::string("`") + text + "`";
}

std::string InCell(const std::string &text) {
  std::string escaped;
  for (const char c : text) escaped += c == '|' ? "\\|" : std::string(1, c);
  return escaped;
}

std::string Row(const setting &entry) {
  std::array<char, 512> values = {};
  text description = {values.data(), values.size(), 0};
  setting_describe(&entry, &description);
  const std::string older = entry.older_name ? " or " + Code(entry.older_name) : "";
  const std::string initial = entry.default_value ? Code(entry.default_value) : "unset";
  return "| " + Code(entry.name) + older + " | " + InCell(values.data()) + " | " + initial + " | " +
         entry.help + " |\n";
}

TEST(SettingsDocs, MatchTheTable) {
  std::string table = kHeading;
  for (size_t i = 0; i < setting_count; i++) table += Row(settings[i]);

  std::string page = ReadFile(kPage);
  const size_t start = page.find(kHeading);
  ASSERT_NE(start, std::string::npos) << kPage << " has no table that starts with\n" << kHeading;
  const size_t length = page.find("\n\n", start) + 1 - start;
  if (getenv("CORE_TEST_UPDATE_DOCS")) {
    WriteFile(kPage, page.replace(start, length, table));
  } else {
    EXPECT_EQ(page.substr(start, length), table) << "build the target update_docs to rewrite it";
  }
}

}  // namespace
