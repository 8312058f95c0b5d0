/* A DLL's entry point. With this one, it needs none of MinGW's start-up code, which takes Zig minutes to build. */
int DllMainCRTStartup(void *library, unsigned reason, void *reserved) {
    return 1;
}
