// As much of NVIDIA's management library as HAMi's and NVIDIA's device plugins and GPU Feature Discovery need
// to find cards, with their health checks turned off. nvml_stub_mig.c adds MIG.

#include "nvml_stub.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct Memory {
  unsigned long long total, free, used;
};

struct Device* CardAt(unsigned index) {
  static struct Device cards[kMaxCards];
  cards[index].card = index;
  return &cards[index];
}

unsigned Setting(const char* name) { return (unsigned)strtoul(getenv(name), NULL, 10); }

static int PutText(char* out, unsigned size, const char* text) {
  snprintf(out, size, "%s", text);
  return kSuccess;
}

const char* nvmlErrorString(int code) {
  switch (code) {
    case kSuccess:
      return "success";
    case kInvalidArgument:
      return "invalid argument";
    case kNotFound:
      return "not found";
    case kInUse:
      return "In use by another client";
    case kInsufficientResources:
      return "insufficient resources";
    default:
      return "not supported";
  }
}

int nvmlInit(void) { return kSuccess; }
int nvmlShutdown(void) { return kSuccess; }
int nvmlSystemGetDriverVersion(char* out, unsigned size) { return PutText(out, size, "550.0"); }
int nvmlSystemGetCudaDriverVersion(unsigned* version) { return Put(version, 12040); }
int nvmlDeviceGetCount(unsigned* count) { return Put(count, Setting("STUB_CARDS")); }
int nvmlDeviceGetIndex(const struct Device* device, unsigned* index) { return Put(index, device->card); }
int nvmlDeviceGetMinorNumber(const struct Device* device, unsigned* minor) {
  return Put(minor, device->card);
}

int nvmlDeviceGetName(const struct Device* device, char* out, unsigned size) {
  return PutText(out, size, getenv("STUB_MODEL"));
}

// The caller's structure stays zeroed, so the card has no NUMA node.
int nvmlDeviceGetPciInfo(const struct Device* device, void* info) { return kSuccess; }

// All cards hang on one host bridge, and have no NVLink.
int nvmlDeviceGetTopologyCommonAncestor(const struct Device* one, const struct Device* other,
                                        unsigned* level) {
  enum { kHostBridge = 30 };
  return Put(level, kHostBridge);
}

int nvmlDeviceGetNvLinkState(const struct Device* device, unsigned link, unsigned* active) {
  return kNotSupported;
}

int nvmlDeviceGetHandleByIndex(unsigned index, struct Device** card) {
  if (index >= Setting("STUB_CARDS")) return kInvalidArgument;
  *card = CardAt(index);
  return kSuccess;
}

int nvmlDeviceGetUUID(const struct Device* device, char* out, unsigned size) {
  const char* node = getenv("STUB_NODE");
  if (device->profile) {
    snprintf(out, size, "MIG-%s-%u-%ug-at-%u", node, device->card, device->profile->slices, device->start);
  } else {
    snprintf(out, size, "GPU-%s-%u", node, device->card);
  }
  return kSuccess;
}

// It finds only whole cards.
int nvmlDeviceGetHandleByUUID(const char* uuid, struct Device** card) {
  for (unsigned index = 0; nvmlDeviceGetHandleByIndex(index, card) == kSuccess; ++index) {
    char own[96];
    nvmlDeviceGetUUID(*card, own, sizeof own);
    if (strcmp(own, uuid) == 0) return kSuccess;
  }
  return kNotFound;
}

int nvmlDeviceGetMemoryInfo(const struct Device* device, struct Memory* memory) {
  const unsigned long long mib = device->profile ? device->profile->mib : Setting("STUB_CARD_MIB");
  *memory = (struct Memory){.total = mib << 20U, .free = mib << 20U, .used = 0};
  return kSuccess;
}

int nvmlDeviceGetCudaComputeCapability(const struct Device* device, unsigned* major, unsigned* minor) {
  *major = 8;
  return Put(minor, 0);
}
