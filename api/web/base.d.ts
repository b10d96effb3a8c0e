declare global {
  interface GPUBuffer { readonly size: number; readonly usage: number }
  interface GPUDevice { destroy(): undefined }
}

/** Flat data in C order. Its shape comes with it, or from the other arguments and keywords. */
type Shaped<Data> = Data | { data: Data; shape: readonly number[] };
type Nested<Element> = readonly (Element | Nested<Element>)[];
type Result<Data> = Data & { readonly shape: readonly number[] };
type Integer = bigint | number;

export declare const lanewise: {
  /** The device that calls run on. It is opened on first use, and again after a loss. */
  device(): Promise<GPUDevice>;
  /** Makes later calls run on your own device. */
  useDevice(device: GPUDevice): void;
  /** The u128 or u256 values whose words a call returned, in C order. */
  toInts(words: Result<BigUint64Array> | { data: BigUint64Array; shape: readonly number[] }): bigint[];
} & Record<
  "LanewiseError" | "ArgumentError" | "CapabilityError" | "DeviceError" | "KernelError" | "BoundsError",
  new (message?: string) => Error
>;
