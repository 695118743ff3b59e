// Keeps the fuzz targets working, and the inputs that once broke one from doing so again.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "test/fuzz/targets.h"

namespace cardroom::fuzz {
namespace {

TEST(FuzzTargets, KeepTheirPromisesOnEachSeedWholeAndCutShort) {
  for (const auto& [name, target] : Targets()) {
    int seeds = 0;
    for (const auto& file : std::filesystem::directory_iterator("test/fuzz/seeds/" + name)) {
      const std::string seed = (std::stringstream() << std::ifstream(file.path()).rdbuf()).str();
      for (size_t tenths = 0; tenths <= 10; ++tenths) target(seed.substr(0, seed.size() * tenths / 10));
      ++seeds;
    }
    EXPECT_GT(seeds, 0) << name;
  }
}

}  // namespace
}  // namespace cardroom::fuzz
