declare global {
  interface GPUBuffer { readonly size: number; readonly usage: number }
  interface GPUDevice { destroy(): undefined }
}

/** Flat data in C order. Its shape comes with it, or from the other arguments and keywords. */
type Shaped<Data> = Data | { data: Data; shape: readonly number[] };
type Nested<Element> = readonly (Element | Nested<Element>)[];
type Result<Data> = Data & { readonly shape: readonly number[] };
type Integer = bigint | number;

/** Structs side by side, as kernels read them. An index counts through all axes, in C order. */
interface StructArray<Value, Input, Fields> extends Iterable<Value> {
  /** The bytes themselves, not a copy. */
  readonly data: Uint8Array;
  readonly shape: readonly number[];
  readonly length: number;
  /** A copy of one struct. */
  get(index: number): Value;
  set(index: number, value: Input): void;
  /** The same memory as a typed array. The field of struct `k` starts at `offset + k * stride`. */
  field<Name extends keyof Fields>(name: Name): Strided<Fields[Name]>;
  field(name: keyof Value, inner: string, ...rest: string[]): Strided<ArrayBufferView & Record<number, any>>;
}
type Strided<Data> = { data: Data; offset: number; stride: number };

interface Struct<Value, Input, Structs> {
  readonly byteLength: number;
  /** Where each field starts, in bytes. */
  readonly offsets: { readonly [Name in keyof Value]: number };
  zeros(...shape: number[]): Structs;
  /** Packs objects. Nested lists give more axes. */
  from(objects: Iterable<Input | Nested<Input>>): Structs;
  /** Takes these bytes as structs, with no copy. If a shape is given, there may be more bytes. */
  view(bytes: ArrayBufferLike | ArrayBufferView, shape?: readonly number[]): Structs;
}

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
