// What needs no certificate. test/e2e/test_access.py has the rest.
#include <gtest/gtest.h>

#include "adapters/access/addresses.h"
#include "adapters/access/roles.h"

namespace cardroom::access {
namespace {

TEST(AddressesTest, TellsLoopbackFromTheRest) {
  for (const char* host : {"127.0.0.1", "127.8.9.10", "::1", "::ffff:127.0.0.1", "localhost"}) {
    EXPECT_TRUE(IsLoopback(host)) << host;
  }
  for (const char* host : {"", "0", "0.0.0.0", "::", "::ffff:0.0.0.0", "192.0.2.127", "2001:db8::1"}) {
    EXPECT_FALSE(IsLoopback(host)) << host;
  }
}

TEST(AddressesTest, SplitsAndJoins) {
  for (const char* address : {"name:0", "[::1]:65535", ":80"}) {
    EXPECT_EQ(SplitAddress(address).value().ToString(), address);
  }
  for (const char* address : {"80", "name:", "name:65536", "name:-1", "[::1]"}) {
    EXPECT_FALSE(SplitAddress(address)) << address;
  }
}

TEST(RolesTest, OnlyTheExactOrganizationCounts) {
  const Caller caller{"cardroom:admin", {"Cardroom:Admin", "cardroom:admin ", "system:masters"}};
  EXPECT_TRUE(absl::IsPermissionDenied(Authorize(caller, Role::kScheduler, "Bind")));
  EXPECT_TRUE(Authorize(caller, Role::kReader, "Filter").ok());
}

TEST(RolesTest, WhatIsNoCertificateHasNoRole) {
  EXPECT_TRUE(ReadCaller("O=cardroom:admin").organizations.empty());
}

}  // namespace
}  // namespace cardroom::access
