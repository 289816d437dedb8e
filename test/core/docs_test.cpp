// Keeps the docs in step with the table of settings, and with the lists of exports.
#include <array>
#include <set>
#include <sstream>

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

// The names in backquotes under a heading of docs/compatibility.md.
std::set<std::string> NamesUnder(const std::string &heading) {
  const std::string page = ReadFile(PARTCCL_SOURCE_DIR "/docs/compatibility.md");
  const size_t start = page.find(heading + "\n");
  EXPECT_NE(start, std::string::npos) << heading;
  std::istringstream section(page.substr(start, page.find("\n#", start) - start));
  std::set<std::string> names;
  for (std::string name; std::getline(section, name, '`') && std::getline(section, name, '`');) {
    names.insert(name);
  }
  return names;
}

TEST(CompatibilityDocs, NameEveryExport) {
  const std::set<std::string> names = NamesUnder("## Functions");
  std::istringstream lists(ReadFile(PARTCCL_SOURCE_DIR "/test/core/abi/exports.txt") +
                           ReadFile(PARTCCL_SOURCE_DIR "/test/core/abi/exports-rccl.txt"));
  int checked = 0;
  for (std::string line; std::getline(lists, line);) {
    if (line[0] == '#' || line.find("partccl") == 0) continue;
    std::string name = line.substr(0, line.find(' '));
    if (name.find("_Z12") == 0) name = name.substr(4, 12);
    if (name.find("nccl") == 0) name.erase(0, 4);
    EXPECT_EQ(names.count(name), 1U) << name;
    checked++;
  }
  EXPECT_GT(checked, 100);
}

TEST(CompatibilityDocs, CallExactlyTheTablesVariablesSupported) {
  std::set<std::string> in_table;
  for (size_t i = 0; i < setting_count; i++) {
    for (const char *name : {settings[i].name, settings[i].older_name}) {
      if (name && std::string(name).find("NCCL_") == 0) in_table.insert(name + 5);
    }
  }
  EXPECT_EQ(NamesUnder("### Supported"), in_table);
  for (const std::string &name : NamesUnder("### Without effect")) {
    EXPECT_EQ(in_table.count(name), 0U) << name;
  }
}

}  // namespace
