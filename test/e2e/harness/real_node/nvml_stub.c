// As much of NVIDIA's management library as HAMi's device plugin needs to find cards, with its health
// checks turned off. The variables STUB_NODE, STUB_CARDS and STUB_CARD_MIB describe the cards.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kSuccess = 0, kNotSupported = 3 };

// A card's handle is its index plus one.
typedef uintptr_t Card;

struct Memory {
  unsigned long long total, free, used;
};

static unsigned Setting(const char* name) { return (unsigned)strtoul(getenv(name), NULL, 10); }

static int Put(unsigned* out, uintptr_t value) {
  *out = (unsigned)value;
  return kSuccess;
}

static int PutText(char* out, unsigned size, const char* text) {
  snprintf(out, size, "%s", text);
  return kSuccess;
}

int nvmlInit(void) { return kSuccess; }
int nvmlShutdown(void) { return kSuccess; }
const char* nvmlErrorString(int code) { return code == kSuccess ? "success" : "not supported"; }
int nvmlSystemGetDriverVersion(char* out, unsigned size) { return PutText(out, size, "550.0"); }
int nvmlDeviceGetCount(unsigned* count) { return Put(count, Setting("STUB_CARDS")); }
int nvmlDeviceGetIndex(Card card, unsigned* index) { return Put(index, card - 1); }
int nvmlDeviceGetMinorNumber(Card card, unsigned* minor) { return Put(minor, card - 1); }
int nvmlDeviceGetName(Card card, char* out, unsigned size) { return PutText(out, size, "NVIDIA L40S"); }
int nvmlDeviceGetMigMode(Card card, unsigned* current, unsigned* pending) { return kNotSupported; }

// The caller's structure stays zeroed, so the card has no NUMA node.
int nvmlDeviceGetPciInfo(Card card, void* info) { return kSuccess; }

int nvmlDeviceGetHandleByIndex(unsigned index, Card* card) {
  *card = index + 1;
  return kSuccess;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, Card* card) {
  *card = strtoul(strrchr(uuid, '-') + 1, NULL, 10) + 1;
  return kSuccess;
}

int nvmlDeviceGetUUID(Card card, char* out, unsigned size) {
  snprintf(out, size, "GPU-%s-%u", getenv("STUB_NODE"), (unsigned)card - 1);
  return kSuccess;
}

int nvmlDeviceGetMemoryInfo(Card card, struct Memory* memory) {
  const unsigned long long bytes = (unsigned long long)Setting("STUB_CARD_MIB") << 20U;
  *memory = (struct Memory){.total = bytes, .free = bytes, .used = 0};
  return kSuccess;
}

int nvmlDeviceGetCudaComputeCapability(Card card, int* major, int* minor) {
  *major = 8;
  *minor = 9;
  return kSuccess;
}
